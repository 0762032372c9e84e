import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import riata as ri
from riata._numerics.jit import vector_kernel
from riata.losses.elementary import exp, logistic_derivatives, poisson_derivatives, softplus, softplus_slope

POINTS = np.concatenate([np.linspace(-700, 700, 4001), np.linspace(-3, 3, 4001)])
ROUNDING = np.finfo(float).eps * (4 + abs(POINTS))


def test_kernels_keep_relative_accuracy_in_both_tails():
    ones = np.ones_like(POINTS)
    zeros = np.zeros_like(POINTS)
    for computed, exact in [
        (exp(POINTS), np.exp(POINTS)),
        (softplus(POINTS, ones, zeros), np.logaddexp(0, POINTS)),
        (softplus(POINTS, zeros, ones), np.logaddexp(0, -POINTS)),
        (softplus_slope(POINTS, ones, zeros), expit(POINTS)),
        (softplus_slope(POINTS, zeros, ones), -expit(-POINTS)),
    ]:
        assert (abs(computed / exact - 1) <= ROUNDING).all()


def test_exp_at_the_ends_of_its_range():
    ends = np.tile([-np.inf, -1e300, -746, 0, 710, 1e300, np.inf, np.nan], 9)  # long enough to vectorise
    assert_array_equal(exp(ends), np.tile([0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan], 9))
    last = np.repeat([709.3, -708.3], 33)
    assert_allclose(exp(last), np.exp(last), rtol=1e-13)


def test_the_derivatives_that_kernels_call_are_those_of_the_losses(rng):
    eta = 3 * rng.standard_normal(6)
    y = np.array([0.0, 1, 1, 0, 1, 0])
    for loss in (ri.Binomial(y), ri.Poisson(3 * y)):
        slopes, curvatures = derivatives(eta, *loss.canonical)
        assert_allclose(slopes, loss.row_weights * loss.row_gradient(eta), rtol=1e-13)
        assert_allclose(curvatures, loss.row_weights * loss.row_curvature(eta), rtol=1e-13)


@vector_kernel
def derivatives(eta, logistic, first, second):
    out = np.empty((2, len(eta)))
    for i in range(len(eta)):
        if logistic:
            out[0, i], out[1, i] = logistic_derivatives(eta[i], first[i], second[i])
        else:
            out[0, i], out[1, i] = poisson_derivatives(eta[i], first[i], second[i])
    return out
