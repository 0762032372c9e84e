"""Predicting the next points of a path."""

import numpy as np
import pytest

from riata._numerics.extrapolation import extrapolate


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_gentle_polynomial_is_continued_exactly(degree, stride):
    def path(lams):
        return np.multiply.outer((lams + 5) ** degree, [[1.0, -2.0], [0.0, 3.0]])

    known, wanted = np.geomspace(2, 1, 9), np.array([0.9, 0.7])
    predicted = extrapolate(known, path(known), wanted, degree=degree, stride=stride)
    np.testing.assert_allclose(predicted, path(wanted))


def test_a_kink_leaves_only_the_secant():
    known = np.arange(5.0, 0, -1)
    points = np.maximum(2 - known, 0)[:, None]
    assert extrapolate(known, points, np.array([0.0]), degree=4) == 2


def test_a_long_step_is_cut_short():
    assert extrapolate(np.array([9.0, 8]), np.array([[0.0], [1]]), np.array([0.0]), max_ratio=2) == 3


@pytest.mark.parametrize("known", [[1.0], [1.0, 1.0], [2.0, 1.0, 1.0], [np.inf, 1.0]])
def test_without_a_slope_the_last_point_is_kept(known):
    points = np.arange(len(known), dtype=float)[:, None]
    assert extrapolate(np.array(known), points, np.array([0.5]), degree=2) == points[-1]


def test_higher_terms_follow_a_smooth_path():
    """A secant would miss by 7%."""
    known, wanted = np.linspace(2, 1, 11), np.array([0.9, 0.7])
    predicted = extrapolate(known, np.exp(known)[:, None], wanted, degree=4, stride=2)
    np.testing.assert_allclose(predicted[:, 0], np.exp(wanted), rtol=3e-3)
