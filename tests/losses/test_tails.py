"""`saturated` is the least value of a loss, and a tiny excess over it keeps its digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, ndtri

import riata as ri

COUNTS = np.array([0, 1, 7, 0, 2, 300])
SHARES = np.array([0, 0.2, 1, 0.5, 0.9, 1])
TIME = np.array([1, 1, 2, 2, 2, 3])
EVENT = np.array([1, 0, 1, 1, 0, 1])
LOGS = np.log(COUNTS + 1e-30)
NEAR = np.clip(SHARES, 1e-16, 1 - 1e-16)
ORDERED = 50.0 * (EVENT - 2 * TIME)
BEST = {  # a loss, and an eta as good as any
    "gaussian": (lambda **more: ri.Gaussian(COUNTS, **more), COUNTS),
    "huber": (lambda **more: ri.Huber(COUNTS, 1, **more), COUNTS),
    "quantile": (lambda **more: ri.Quantile(COUNTS, 0.2, **more), COUNTS),
    "hinge": (lambda **more: ri.Hinge(EVENT, **more), 2 * EVENT - 1),
    "logit": (lambda **more: ri.Binomial(SHARES, **more), logit(NEAR)),
    "probit": (lambda **more: ri.Binomial(10 * SHARES, 10, "probit", **more), ndtri(NEAR)),
    "cloglog": (lambda **more: ri.Binomial(SHARES, link="cloglog", **more), np.log(-np.log1p(-NEAR))),
    "multinomial": (lambda **more: ri.Multinomial(TIME, **more), 50 * np.eye(3)[TIME - 1]),
    "poisson": (lambda **more: ri.Poisson(COUNTS, **more), LOGS),
    "negative binomial": (lambda **more: ri.NegativeBinomial(COUNTS, 1.5, **more), LOGS),
    "gamma": (lambda **more: ri.Gamma(COUNTS + 1, **more), np.log1p(COUNTS)),
    "efron": (lambda **more: ri.Cox(TIME, EVENT, **more), ORDERED),
    "breslow": (lambda **more: ri.Cox(TIME, EVENT, ties="breslow", **more), ORDERED),
    "start-stop": (
        lambda **more: ri.Cox(TIME, EVENT, [0, 0, 1, 0, 1, 2], [0, 1, 1, 1, 0, 0], **more),
        ORDERED,
    ),
}


@pytest.mark.parametrize("kind", BEST)
def test_the_saturated_loss_is_reached_and_never_passed(kind, rng):
    make, best = BEST[kind]
    loss = make(weights=rng.uniform(0.1, 5, 6), frequencies=[1, 3, 40, 2, 1, 1])
    assert loss.value(1.0 * best) == pytest.approx(loss.saturated(), rel=1e-13, abs=1e-13)
    for size in (1e-3, 1, 30):
        assert (loss.value(best + size * rng.standard_normal((20, *best.shape))) >= loss.saturated()).all()


@pytest.mark.parametrize("margin", [28.0, 200.0])
def test_losses_of_classes_keep_their_digits(margin):
    tiny = np.exp(-margin)
    y = np.array([0, 1, 1])
    signs = 2.0 * y - 1
    marks = np.eye(3)
    for loss, eta, value, gradient in (
        (ri.Binomial(y), margin * signs, tiny, -signs * tiny / 3),
        (ri.Multinomial([0, 1, 2]), margin * marks, 2 * tiny, (1 - 3 * marks) * tiny / 3),
    ):
        assert_allclose(loss.value(eta), value, rtol=1e-10)
        assert_allclose(loss.gradient(eta), gradient, rtol=1e-10)
        assert_allclose(loss.conjugate(gradient), np.sum(gradient * eta) - value, rtol=1e-10)


def exact_cox(eta, time, event, start, weights):
    """Efron's loss, for Decimals."""
    weights = weights * len(time) / sum(weights)
    risks = weights * np.exp(eta)
    total = -sum((weights * eta)[event])
    for moment in set(time[event]):
        dead = event & (time == moment)
        at_risk = sum(risks[(start < moment) & (moment <= time)])
        for gone in range(deaths := int(dead.sum())):
            total += sum(weights[dead]) / deaths * (at_risk - gone * sum(risks[dead]) / deaths).ln()
    return total / len(time)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_the_cox_loss_keeps_its_digits(tied, late, rng):
    time = np.arange(8) // (1 + 2 * tied)
    event = np.arange(8) % 4 != 1
    start = time - (3 if late else 9)
    weights = rng.uniform(0.5, 2, 8) if tied else np.ones(8)
    eta = 30.1 * (event - 2 * time) + 1e-13 * rng.standard_normal(8)
    loss = ri.Cox(time, event, start, weights=weights)
    exact = np.vectorize(Decimal)
    with localcontext(prec=70):
        data = (time, event, start, exact(weights))
        step = Decimal("1e-20")
        value = exact_cox(exact(eta), *data)
        slopes = [(exact_cox(exact(eta) + step * row, *data) - value) / step for row in exact(np.eye(8))]
    assert_allclose(loss.value(eta), float(value), rtol=1e-12)
    assert_allclose(loss.gradient(np.array([0 * eta, eta]))[1], np.float64(slopes), rtol=1e-6, atol=1e-28)
