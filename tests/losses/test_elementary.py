import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from riata.losses.elementary import exp, softplus, softplus_slope

POINTS = np.concatenate([np.linspace(-700, 700, 4001), np.linspace(-3, 3, 4001)])
ROUNDING = np.finfo(float).eps * (4 + abs(POINTS))


def test_kernels_keep_relative_accuracy_in_both_tails():
    ones, zeros = np.ones_like(POINTS), np.zeros_like(POINTS)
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
