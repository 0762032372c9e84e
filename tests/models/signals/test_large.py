"""Signals large enough for an approximate flow, and for threads."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import riata as ri
from riata._numerics.differences import graph, lattice
from riata.certificate import residual


def picture(rng, shape):
    places = np.indices(shape) / np.reshape(shape, (-1,) + (1,) * len(shape))
    return (np.square(places - 0.4).sum(axis=0) < 0.1) + places[0] + 0.3 * rng.standard_normal(shape)


def edges_of(n, offsets):
    return np.concatenate([np.column_stack([np.arange(n - k), np.arange(k, n)]) for k in offsets])


def holes(rng, y):
    y = np.where(rng.random(y.shape) < 0.2, np.nan, y)
    y[10:30, 20:35] = np.nan
    return y


MODELS = {
    "odd sides": lambda rng: ri.total_variation(picture(rng, (67, 75))),
    "volume": lambda rng: ri.total_variation(picture(rng, (17, 20, 15))),
    "strip": lambda rng: ri.total_variation(picture(rng, (2, 1, 4100))),
    "ties": lambda rng: ri.total_variation(picture(rng, (64, 64)).round()),
    "far from zero": lambda rng: ri.total_variation(1e-9 * picture(rng, (64, 64)) + 1e-4),
    "missing": lambda rng: ri.total_variation(holes(rng, picture(rng, (70, 70)))),
    "weights": lambda rng: ri.total_variation(picture(rng, (70, 70)), weights=rng.lognormal(0, 3, (70, 70))),
    "diagonals": lambda rng: ri.fused_signal(picture(rng, (50, 50)).ravel(), edges_of(2500, [1, 49, 50, 51])),
    "repeated edges": lambda rng: ri.fused_signal(picture(rng, (70, 70)).ravel(), edges_of(4900, [70, 1, 1])),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_guess_at_the_flow_changes_nothing(name, monkeypatch):
    model = MODELS[name](np.random.default_rng(0))
    lams = model.lam_max * np.array([0.9, 0.8, 0.05, 0.04, 0.002, 0.0019])
    path = model.path(lams)
    assert path.kkt.max() < 1e-8

    monkeypatch.setattr(lattice, "MIN_NODES", np.inf)
    plain, seen = MODELS[name](np.random.default_rng(0)), model.loss.weights > 0
    for fit in path:
        cold = plain.fit(fit.lam)
        assert np.abs(fit.coef - cold.coef).ravel()[seen].max() <= 1e-8 * np.ptp(model.loss.y)
        assert fit.df == cold.df or not seen.all()


@pytest.mark.polish
@pytest.mark.parametrize("name", MODELS)
def test_a_lam_far_below_the_rounding_of_y_is_certified(name):
    model = MODELS[name](np.random.default_rng(0))
    assert model.path(model.lam_max * np.array([0.0019, 1e-60])).kkt.max() < 1e-8


def test_the_approximate_flow_is_near_the_exact_one_at_every_node(rng):
    y = picture(rng, (80, 90)).ravel()
    network = ri.total_variation(y.reshape(80, 90)).declaration.problem.term.network
    costs = np.full(len(network.tails), 0.3)
    flow = network.lattice.flow(y - y.mean(), np.ones(len(y)), costs, None)
    assert np.abs(y - network.divergence(flow) - graph.fuse_graph(network, y, 1.0, costs)[0]).max() < 0.05


def test_threads_give_the_same_image(rng):
    y = picture(rng, (260, 250))
    with threadpool_limits(1):
        alone = ri.total_variation(y).fit(0.3)
    with threadpool_limits(3):
        together = ri.total_variation(y).fit(0.3)
    assert alone.certificate.kkt < 1e-12
    assert np.allclose(alone.coef, together.coef, rtol=0, atol=1e-12)
    assert alone.df == together.df


@pytest.mark.parametrize("lam", [0.1, 30.0, 1e6, None])
@pytest.mark.parametrize("slope", [20.0, -20.0])
def test_threads_give_the_same_chain(rng, lam, slope):
    """At the greatest lam, and against the slope, the parts have no step in common."""
    n = 330_000
    y, weights = slope * np.linspace(0, 1, n) + rng.standard_normal(n), rng.uniform(0.5, 2, n)
    by = np.arange(n) // 150_000
    model = ri.fused_signal(y, weights=weights, by=by) if lam else ri.isotonic(y, weights=weights, by=by)
    with threadpool_limits(1):
        alone = model.fit(lam)
    with threadpool_limits(3):
        together = model.fit(lam)
        problem, point = together.declaration.problem, together.point
        for place in (0, n // 3, n // 2, n - 1):
            assert residual(problem, replace(point, coef=point.coef + 1e-2 * (np.arange(n) == place))) > 1e-5
    assert max(alone.certificate.kkt, together.certificate.kkt) < 1e-9
    assert np.allclose(alone.coef, together.coef, rtol=0, atol=1e-11)
    assert alone.df == together.df
