"""Neighbouring points of a path, and guesses at the points beyond them."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Array


@dataclass(eq=False)
class Trail:
    """Points at decreasing lams, one a row, with the gradient of the loss at each."""

    lams: Array
    coefs: Array
    gradients: Array

    def extrapolate(self, filled: int, end: int) -> None:
        """Guess rows filled..end along a secant.

        Coefficients move in step with lam where the loss is near quadratic, and with its logarithm near
        separation: the square root is a fair mean.
        """
        last = filled - 1
        earlier, roots = max(last - max(1, (end - filled) // 3), 0), np.sqrt(self.lams)
        run = roots[earlier] - roots[last]
        shares = np.minimum((roots[last] - roots[filled:end, None]) / run, 20) if run else 0.0
        for values in (self.coefs, self.gradients):
            values[filled:end] = values[last] + shares * (values[last] - values[earlier])


def forecast(lams: Array, gradients: Array, later: Array) -> Array:
    """The gradients at each of the `later` lams, if they went on in a straight line."""
    earlier = max(len(lams) - 4, 0)
    run = lams[earlier] - lams[-1]
    shares = [min(max(lams[-1] - lam, 0.0) / run, 10.0) if run else 0.0 for lam in later]
    return gradients[-1] + np.multiply.outer(shares, gradients[-1] - gradients[earlier])
