"""The soak and the benchmarks judge fits without riata's certificate. Those judges must be able to fail."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from riata.testing import Recipe


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return lambda name: import_module(f"reference_problems.{name}")


@pytest.mark.parametrize("penalty", ["l1", "mcp", "fused-signal"])
def test_the_soak_sees_a_fit_at_the_wrong_lam(load, penalty):
    model = Recipe(penalty=penalty, n=20, p=4).build()
    assert load("soak.models").wrong(model, model.fit(model.lam)) is None
    other = model.fit(0.9 * model.lam)
    mislabelled = replace(other, solution=replace(other.solution, lams=np.array([model.lam])))
    assert load("soak.models").wrong(model, mislabelled)


@pytest.mark.parametrize(
    ("model", "penalty"), [("gaussian", "l1"), ("gaussian", "mcp"), ("binomial", "group"), ("poisson", "l1")]
)
def test_the_benchmarks_kkt_residual_tells_right_from_wrong(load, model, penalty):
    task = load("benchmarks.workloads").simulated(model, 60, 40)
    task = replace(task, penalty=penalty, groups=list(np.arange(40).reshape(-1, 4))).with_grid()
    ours, lam, kkt = load("benchmarks.solvers").riata_model(task), task.lams[30], load("benchmarks.task").kkt
    assert ours.lam_max == pytest.approx(task.lams[0])
    fit = ours.fit(lam)
    assert kkt(task, lam, fit.coef[:, None], fit.intercept) < 1e-6
    assert kkt(task, lam, 0.99 * fit.coef[:, None], fit.intercept) > 1e-4
