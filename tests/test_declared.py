"""Each published model, as riata declares it, against its twin in plain cvxpy."""

import warnings
from importlib import import_module
from pathlib import Path

import cvxpy as cp
import pytest

ROOT = Path(__file__).parents[1]
NAMES = sorted(file.stem for file in (ROOT / "reference_problems" / "declared").glob("[a-z]*.py"))
SMALL = {"graphical_lasso": (40, 6), "nuclear_regression": (30, 9), "matrix_completion": (0, 10)}


@pytest.mark.parametrize("name", NAMES)
def test_a_declared_model_matches_its_twin(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    module = import_module(f"reference_problems.declared.{name}")
    arguments = module.data(*SMALL.get(name, (30, 20 if hasattr(module, "SIZE") else 40)))
    path = module.declared(*arguments).path(n_lams=4, min_ratio=0.02)
    assert path.ok
    lam = cp.Parameter(nonneg=True)
    problem = module.by_hand(*arguments, lam)
    for fit in path:
        lam.value = fit.lam
        with warnings.catch_warnings(action="ignore"):
            problem.solve(cp.CLARABEL)
        assert fit.objective == pytest.approx(problem.value, rel=1e-5)
    assert path[0].objective != pytest.approx(path[-1].objective, rel=1e-3)


def test_the_cookbook_shows_every_model():
    cookbook = (ROOT / "docs" / "cookbook.md").read_text()
    assert len(NAMES) >= 25
    assert [name for name in NAMES if f"declared/{name}.py" not in cookbook] == []
