"""Anderson acceleration, on a linear iteration."""

import numpy as np
import pytest

from riata._numerics.anderson import CURRENT, FIRST_DIFFERENCE, HistoryLayout, accelerate


@pytest.mark.parametrize("size", [4, 5])
@pytest.mark.parametrize("tested", ["points", "residuals"])
def test_a_slow_iteration_ends_in_as_many_steps_as_it_has_dimensions(tested, size):
    rates = np.linspace(0.05, 0.4, size)
    layout = HistoryLayout(size, 2 * size, 0, 2 * size, 0 if tested == "points" else size, size, size)
    history, curvatures = np.zeros((FIRST_DIFFERENCE + size, 2, size)), np.zeros(size)
    x = np.zeros(size)
    for iteration in range(size + 1):
        history[CURRENT] = x, rates * x - 1
        accelerate(history.ravel(), curvatures, layout, iteration, True)
        x = history[CURRENT, 0] - history[CURRENT, 1]
    np.testing.assert_allclose(x, 1 / rates, rtol=1e-8)
