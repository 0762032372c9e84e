"""Penalties as users would write them."""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest

import riata as ri


def unread():
    """Models built within it keep their formulas, so that plain ones too reach the general solvers."""
    return patch("riata.problem.reading.terms.with_read_terms", lambda problem, known: problem)


@pytest.fixture(autouse=True)
def formulas_stay_unread():
    """For every test of a module that imports it."""
    with unread():
        yield


def l1(b):
    return cp.sum(cp.abs(b))


def soft(v, step):
    return np.sign(v) * np.maximum(abs(v) - step, 0)


def largest(b):
    return cp.max(cp.abs(b))


def cap(v, step):
    sizes = np.sort(abs(v), axis=None)[::-1]
    level = max(np.max((np.cumsum(sizes) - step) / np.arange(1, v.size + 1)), 0)
    return np.clip(v, -level, level)


def squared_l1(b):
    return cp.square(l1(b)) / 2


def squared_l1_prox(v, step):
    sizes = np.sort(abs(v), axis=None)[::-1]
    return soft(v, np.max(step * np.cumsum(sizes) / (1 + step * np.arange(1, v.size + 1))))


def shrink_singular_values(v, step):
    left, values, right = np.linalg.svd(v, full_matrices=False)
    return left * np.maximum(values - step, 0) @ right


def l1_by_epigraph(b):
    size = cp.Variable(b.shape)
    return cp.sum(size), [b <= size, -b <= size]


class Length(ri.Penalty):
    """In NumPy alone."""

    def value(self, coef):
        return np.linalg.norm(coef)

    def prox(self, values, step):
        return values * (1 - step / max(np.linalg.norm(values), step))


def data(seed=0, n=30, p=6):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    return X, X[:, 0] - X[:, 1] + 0.5 * X[:, 2] + rng.standard_normal(n)
