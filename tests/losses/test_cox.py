"""The Cox loss against its definition, written out with one loop over the event times."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import riata as ri


def by_definition(eta, time, event, start=None, strata=None, ties="efron"):
    start = np.full(len(time), -np.inf) if start is None else start
    strata = np.zeros(len(time)) if strata is None else strata
    total = -eta[event].sum()
    for stratum, t in set(zip(strata[event], time[event], strict=True)):
        risk = (strata == stratum) & (start < t) & (t <= time)
        dead = risk & event & (time == t)
        for gone in np.arange(dead.sum()) / dead.sum() * (ties == "efron"):
            total += logsumexp(eta[risk], b=(1 - gone * dead)[risk])
    return total / len(time)


@st.composite
def survival_data(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    n = draw(st.integers(1, 25))
    time = rng.integers(0, draw(st.sampled_from([1, 4, 1000])), n).astype(float)
    event = rng.random(n) < 0.7
    event[0] = True
    return rng, {
        "time": time,
        "event": event,
        "start": time - rng.integers(1, time.max() + 3, n) if draw(st.booleans()) else None,
        "strata": rng.integers(0, 3, n) if draw(st.booleans()) else None,
        "ties": draw(st.sampled_from(["efron", "breslow"])),
    }


def repeated(data, rows):
    return {name: value[rows] if isinstance(value, np.ndarray) else value for name, value in data.items()}


@settings(max_examples=60)
@given(survival_data(), st.sampled_from([1, 2000]))
def test_value_is_the_definition_at_any_spread_and_frequencies_are_repeats(case, spread):
    rng, data = case
    n = len(data["time"])
    eta = spread * rng.standard_normal(n)
    weights = rng.integers(0, 4, n)
    weights[0] = 1
    rows = np.repeat(np.arange(n), weights)
    expected = by_definition(eta[rows], **repeated(data, rows))
    assert_allclose(ri.Cox(**data, frequencies=weights).value(eta), expected, atol=1e-13 * spread)


@settings(max_examples=40)
@given(survival_data())
def test_derivatives_match_differences(case):
    rng, data = case
    n = len(data["time"])
    loss = ri.Cox(**data, weights=rng.uniform(0.2, 3, n))
    eta = rng.standard_normal(n)
    steps = 1e-5 * np.eye(n)
    assert_allclose(loss.gradient(eta), (loss.value(eta + steps) - loss.value(eta - steps)) / 2e-5, atol=1e-9)
    hessian = (loss.gradient(eta + steps) - loss.gradient(eta - steps)) / 2e-5
    assert_allclose(loss.curvature(eta).apply(np.eye(n)), hessian, atol=1e-9)
    assert loss.deviance(eta) > -1e-12


@given(survival_data())
def test_cvxpy_form_has_the_same_value(case):
    rng, data = case
    n = len(data["time"])
    loss = ri.Cox(**data, weights=rng.uniform(0.2, 3, n))
    eta = rng.standard_normal(n)
    value, constraints = loss.expr(cp.Constant(eta))
    least = cp.Problem(cp.Minimize(value), constraints).solve("CLARABEL", max_step_fraction=0.8)
    assert least == pytest.approx(loss.value(eta), abs=1e-6)


@pytest.mark.parametrize("weight", [31, 32, 33, 40, 64, 777])
def test_large_frequencies_are_still_repeated_rows(weight):
    data = {"time": np.array([1.0, 1, 2, 3]), "event": np.array([True, True, False, True])}
    eta = np.array([0.3, -1, -4, -2])
    weights = np.array([weight, 1, 2, weight])
    rows = np.repeat(np.arange(4), weights)
    expected = by_definition(eta[rows], **repeated(data, rows))
    assert ri.Cox(**data, frequencies=weights).value(eta) == pytest.approx(expected, rel=1e-13)
