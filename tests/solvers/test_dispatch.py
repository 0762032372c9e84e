"""The second tries at a lam that a fast solver has missed."""

from dataclasses import replace

import numpy as np
import pytest

import riata as ri
from riata.certificate import Certificate, residual
from riata.problem.solutions import Solutions
from riata.solvers.refinement import refined
from riata.solvers.smooth.solver import WorkingSetSolver


def scaled(problem, point, times):
    point = replace(point, coef=times * point.coef)
    return Solutions.of([point], [residual(problem, point)])


@pytest.fixture
def broken(monkeypatch):
    """The working-set solver is 1% out."""
    path = WorkingSetSolver.path

    def wrong(self, problem, lams, settings):
        return scaled(problem, path(self, problem, lams, settings).point(0), 1.01)

    monkeypatch.setattr(WorkingSetSolver, "path", wrong)


def test_unmarked_tests_of_solvers_have_no_second_tries(broken, small):
    with pytest.warns(ri.ConvergenceWarning):
        assert not ri.lasso(*small).fit(0.1).certificate.ok


@pytest.mark.fallback
@pytest.mark.parametrize("penalty", [ri.L1, ri.MCP])
def test_only_auto_falls_back(broken, small, penalty):
    model = ri.Model(*small, penalty())
    fit = model.fit(0.1)
    assert (fit.solver, fit.certificate.ok) == ("clarabel", True)
    with pytest.warns(ri.ConvergenceWarning):
        assert model.fit(0.1, solver="fast").solver == "fast"


@pytest.mark.polish
@pytest.mark.fallback
def test_the_polish_comes_before_the_fallback(broken, small):
    fit = ri.lasso(*small).fit(0.1)
    assert (fit.solver, fit.certificate.ok) == ("fast", True)


@pytest.mark.parametrize(("multiples", "best"), [((1.4, 1.2, 1.0), 1.0), ((1.4, 1.6, 1.0), 1.4)])
def test_precision_limited_tries_go_on_while_they_gain(multiples, best, small, monkeypatch):
    fit = ri.lasso(*small).fit(0.1)
    problem = fit.declaration.problem
    monkeypatch.setattr(Certificate, "status", "precision-limited")

    def tries(start):
        return (scaled(problem, fit.point, times) for times in multiples)

    found = refined(problem, WorkingSetSolver(), scaled(problem, fit.point, 1.5), 1e-6, tries)
    np.testing.assert_array_equal(found.point(0).coef, best * fit.point.coef)
