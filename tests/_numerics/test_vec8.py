"""The arithmetic on eight numbers at once, and the parts of block descent that are built on it."""

import numba
import numpy as np
import pytest

from riata._numerics.jit import kernel
from riata._numerics.jit.interpreter import InterpretedKernel
from riata._numerics.jit.vec8 import LANES, aligned, largest, pair, sqrt, swapped, table, where, woven
from riata.solvers.smooth.groups.cholesky import factorise, solve_back


@pytest.mark.parametrize("decorate", [kernel, InterpretedKernel])
def test_lanes_compute_as_arrays_do(rng, decorate):
    @decorate
    def compute(fine, coarse, out):
        a = table(fine)[0]
        b = table(coarse)[0]
        results = table(out)
        results[0] = where(a > b, sqrt(abs(a)) / 2, -max(b, 0.1) * a)
        results[1] = swapped(a)
        results[2] = woven(a, a + 1)
        results[3] = pair(coarse[0], 1)
        return largest(min(a, 1))

    a = rng.standard_normal(LANES)
    b = rng.standard_normal(LANES).astype(np.float32)
    out = aligned(4, LANES)
    assert compute(a[None], b[None], out) == min(a.max(), 1)
    chosen = np.where(a > b, np.sqrt(abs(a)) / 2, -np.maximum(b, 0.1) * a)
    lanes = np.arange(LANES)
    np.testing.assert_allclose(out, [chosen, a[lanes ^ 1], a + lanes % 2, b[2 + lanes % 2]], rtol=1e-6)


def test_tables_obey_bounds_checking():
    read = numba.njit(lambda values, row: largest(table(values)[row]), boundscheck=True)
    assert read(np.ones((2, LANES)), 1) == 1
    with pytest.raises(IndexError):
        read(np.ones((2, LANES)), 2)


def test_each_lane_solves_its_own_system(rng):
    @kernel
    def solve(system, size):
        factorise(table(system), size, size, size + 1)
        solve_back(table(system), size, size, size)

    roots = rng.standard_normal((LANES, 11, 40))
    right = rng.standard_normal((LANES, 1, 11))
    matrices = roots @ roots.swapaxes(1, 2)
    system = np.concatenate([matrices, right], axis=1).transpose(1, 2, 0).astype(np.float32, "C")
    solve(system, 11)
    np.testing.assert_allclose(
        system[-1].T, np.linalg.solve(matrices, right.swapaxes(1, 2))[..., 0], atol=1e-5
    )
