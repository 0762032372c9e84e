import numpy as np
from numpy.testing import assert_allclose

from riata._numerics.group_prox import group_prox


def test_each_group_meets_its_optimality_conditions(rng):
    starts = np.array([0, 1, 4, 9, 12, 14, 16])
    weights = np.array([0.1, 0.3, 1e-9, 50.0, 0.0, 1.0])
    target = np.append(rng.standard_normal(14), [0.0, 0.0])
    metric = 10.0 ** rng.uniform(-6, 6, 16)
    coef = group_prox(target, metric, starts, weights)
    for weight, s, e, b in zip(
        weights, *(np.split(v, starts[1:-1]) for v in (target, metric, coef)), strict=True
    ):
        if np.linalg.norm(s) <= weight:
            assert not b.any()
        else:
            assert_allclose(e * b + weight * b / np.linalg.norm(b), s, rtol=1e-12)
