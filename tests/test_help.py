"""Every public name has help that stands alone, and each factory's plain cvxpy is an oracle for its fit."""

import doctest
import inspect
from functools import cached_property
from types import FunctionType

import cvxpy as cp
import numpy as np
import pytest

import riata as ri
from riata._common.docstrings import described_args
from riata.models.options import MODEL_OPTIONS

PUBLIC = {name: getattr(ri, name) for name in ri.__all__}
FACTORIES = [
    name
    for name, item in PUBLIC.items()
    if inspect.isfunction(item)
    and item.__module__.startswith("riata.models.")
    and item.__module__ != "riata.models.survival"
]
REGRESSIONS = [name for name in FACTORIES if "X" in inspect.signature(PUBLIC[name]).parameters]
# Users receive these, and never call their constructors.
RETURNED = {
    "SignalModel",
    "SignalFit",
    "Certificate",
    *(name for name, item in PUBLIC.items() if item.__module__.startswith("riata.results.")),
}


MEMBER_TYPES = (FunctionType, classmethod, staticmethod, property, cached_property)
# The public classes and riata's bases of them, and the methods and properties that each defines.
OWNERS = {
    base.__name__: base
    for item in filter(inspect.isclass, PUBLIC.values())
    for base in item.__mro__
    if base.__module__.startswith("riata.")
}
DOCUMENTED = PUBLIC | {
    f"{owner}.{name}": getattr(base, name)
    for owner, base in OWNERS.items()
    for name, member in vars(base).items()
    if not name.startswith("_") and isinstance(member, MEMBER_TYPES)
}


def examples_of(name):
    text = inspect.cleandoc(DOCUMENTED[name].__doc__ or "")
    return doctest.DocTestParser().get_doctest(text, {"np": np, "cp": cp, "ri": ri}, name, None, 0)


class Runner(doctest.DocTestRunner):
    """Runs the examples of a name, and keeps the source of those that print the wrong thing."""

    def __init__(self, name):
        super().__init__(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        self.wrong = []
        self.report = []
        self.run(examples_of(name), out=self.report.append)

    def report_failure(self, out, test, example, got):
        self.wrong.append(example.source)
        super().report_failure(out, test, example, got)

    @property
    def disagrees_with_cvxpy(self):
        return any(".value" in source and "fit." in source for source in self.wrong)


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if examples_of(name).examples])
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = Runner(name)
    assert not runner.failures, "".join(runner.report)


def test_every_public_name_has_an_example_that_shows_a_result():
    assert [name for name in PUBLIC if not any(each.want for each in examples_of(name).examples)] == []


def undescribed(name):
    item = DOCUMENTED[name]
    owner, _, method = name.partition(".")
    if method and issubclass(OWNERS[owner], ri.Loss | ri.Penalty):
        return []  # solvers call these, and the base classes define their arguments
    if name in RETURNED or not callable(item) or (inspect.isclass(item) and issubclass(item, Exception)):
        return []
    described = described_args(item)
    return [each for each in inspect.signature(item).parameters if each not in {"self", *described}]


def test_every_parameter_is_described():
    assert {name: undescribed(name) for name in DOCUMENTED if undescribed(name)} == {}


@pytest.mark.parametrize("name", FACTORIES)
def test_a_factory_gives_its_objective_and_source_and_lists_its_keywords(name):
    text = inspect.getdoc(PUBLIC[name])
    assert "    minimise    " in text
    assert "\nReferences:\n" in text
    assert list(described_args(PUBLIC[name])) == list(inspect.signature(PUBLIC[name]).parameters)
    assert inspect.getfullargspec(inspect.unwrap(PUBLIC[name])).varkw is None


@pytest.mark.parametrize("name", FACTORIES)
def test_the_example_catches_a_wrong_factory(name, monkeypatch, rng):
    def on_other_data(data, *args, **keywords):
        return PUBLIC[name](data * rng.uniform(0.99, 1.01, data.shape), *args, **keywords)

    monkeypatch.setattr(ri, name, on_other_data)
    assert Runner(name).disagrees_with_cvxpy


@pytest.mark.parametrize("name", FACTORIES)
def test_the_example_solves_its_own_cvxpy_and_compares_the_answer(name, monkeypatch):
    solve = cp.Problem.solve

    def solve_wrongly(problem, **options):
        assert inspect.currentframe().f_back.f_code.co_filename.startswith("<doctest")
        value = solve(problem, **options)
        for variable in problem.variables():
            variable.value = 1.01 * variable.value
        return value

    monkeypatch.setattr(cp.Problem, "solve", solve_wrongly)
    assert ".problem(" not in PUBLIC[name].__doc__
    assert Runner(name).disagrees_with_cvxpy


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_factory_has_the_keywords_and_defaults_of_model(name):
    defaults = inspect.unwrap(ri.Model.__init__).__kwdefaults__
    assert tuple(defaults) == MODEL_OPTIONS
    assert defaults.items() <= inspect.unwrap(PUBLIC[name]).__kwdefaults__.items()
