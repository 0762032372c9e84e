"""When a small residual alone proves a small suboptimality, so that a path needs no more passes over X.

Let h be the penalty, and the residual of each coefficient be at most v times its slope. Convexity gives

    F(b) - F(b*) <= <residual, b - b*> <= v (h(b) + h(b*)),

and h is at most the objective above the saturated loss, so the relative excess is about 2 v. Three things can
add to that, and each is bounded by a small share of h(b): coefficients so near zero or a bound that the
residual counts them as there; those with a ridge term alone; and the unpenalised ones, by their conditioning.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.certificate.base import MAX_SUBOPTIMALITY
from riata.penalties.blocks import Blocks, Level
from riata.problem import Problem
from riata.problem.null import can_refit
from riata.problem.solutions import Solutions

MAX_VIOLATION = 0.4 * MAX_SUBOPTIMALITY  # v
MAX_REMAINDER = 0.15 * MAX_SUBOPTIMALITY  # the share of h(b) left for the three additions
MIN_SUFFICIENT = 1e-11  # a residual; if that is not enough, a quick solver need not try for less


class Sufficiency:
    """What is known of a problem before it is solved. It keeps no reference to the problem.

    Args:
        blocks: Its penalty, or one that is nowhere larger.
        steepening: How many times larger than that of `blocks` each coefficient's slope may be.
    """

    def __init__(self, problem: Problem, blocks: Blocks, steepening: Array | None = None) -> None:
        null = problem.null
        self.blocks = blocks
        self.steepening = steepening
        self.norms = problem.flat_norms
        self.unit = null.unit
        self.null_curvature = null.curvature
        self.amplification = _amplification(problem, blocks)
        self.null_excess = 0.0
        if problem.null.complete and not (blocks.bounded & ~blocks.shrunk).any():
            self.null_excess = float(problem.loss.value(null.eta)) - problem.loss.saturated()

    @staticmethod
    def of(problem: Problem) -> "Sufficiency":
        if problem not in _KNOWN:
            _KNOWN[problem] = Sufficiency(problem, problem.blocks)
        return _KNOWN[problem]

    def residuals(self, lams: Array) -> Array:
        """At each lam, the largest `kkt` that keeps the violations within v of the slopes."""
        fixed, rate = self._least_slope
        if fixed == np.inf:
            return np.full(len(lams), np.inf)
        return (fixed + rate * lams) * (MAX_VIOLATION / (self.unit * (1 + self.amplification)))

    def holds(self, solutions: Solutions) -> Array:
        """Which of the solutions it proves."""
        lams = solutions.lams
        errors = solutions.kkt * self.unit  # the largest gradient left along a column of norm 1
        penalty, hidden = self._penalty_and_hidden(solutions, errors)
        # With no penalty at all, the fit is no better than the null model.
        size = np.where(penalty > 0, penalty, self.null_excess)
        hidden += (errors * self.amplification) ** 2 / self.null_curvature
        smooth = np.flatnonzero(self.blocks.l2.present & ~self._slopes.present)
        if len(smooth):
            squares = self.norms[smooth] ** 2
            l2 = self.blocks.l2
            least_ridge = np.min(l2.fixed[smooth] / squares) + lams * np.min(l2.rate[smooth] / squares)
            inverse = np.fmin(len(smooth) / least_ridge, np.sum(squares / l2.rate[smooth]) / lams)
            hidden += (errors * (1 + self.amplification)) ** 2 * inverse / 2
        return (lams > 0) & (solutions.kkt <= self.residuals(lams)) & (hidden <= MAX_REMAINDER * size)

    @cached_property
    def _slopes(self) -> Level:
        """For each coefficient, such that sum_j slope_j |b_j| <= h(b)."""
        blocks = self.blocks
        if not blocks.has_groups:
            return blocks.l1
        fixed = blocks.l1.fixed.copy()
        rate = blocks.l1.rate.copy()
        shares = self.norms[blocks.members] / blocks.group_norms(self.norms)[blocks.group_of]
        fixed[blocks.members] += blocks.group.fixed[blocks.group_of] * shares
        rate[blocks.members] += blocks.group.rate[blocks.group_of] * shares
        return Level(fixed, rate)

    @cached_property
    def _least_slope(self) -> tuple[float, float]:
        """The least of slope_j / norm_j among those that have a slope, as fixed + rate * lam."""
        present = self._slopes.present
        fixed, rate = (np.min(part / self.norms, where=present, initial=np.inf) for part in self._slopes)
        return float(fixed), float(rate)

    def _penalty_and_hidden(self, solutions: Solutions, errors: Array) -> tuple[Array, Array]:
        """For each solution: a lower bound on h(b), and what coefficients near a kink or a bound may cost."""
        blocks = self.blocks
        lams = solutions.lams
        if isinstance(solutions.coefs, np.ndarray) and not (self._slopes.present | blocks.bounded).any():
            squares = solutions.coefs**2
            return (squares @ blocks.l2.fixed + lams * (squares @ blocks.l2.rate)) / 2, np.zeros(len(lams))
        coefs = sp.csr_array(solutions.coefs) if isinstance(solutions.coefs, np.ndarray) else solutions.coefs
        row = np.repeat(np.arange(len(lams)), np.diff(coefs.indptr))
        entry = coefs.indices
        sizes = abs(coefs.data)
        lam = lams[row]

        def totals(values: Array) -> Array:
            return np.bincount(row, values, len(lams)).astype(float)

        costs = (self._slopes.fixed[entry] + lam * self._slopes.rate[entry]) * sizes
        penalty = totals(costs)
        if blocks.l2.present.any():
            ridge = blocks.l2.fixed[entry] + lam * blocks.l2.rate[entry]
            penalty += totals(ridge * sizes**2) / 2

        # A proximal step moves a coefficient by at most `moves`. Farther than that from zero, a group's
        # direction may still be off, which costs in the second order.
        moves = errors[row] * self._step_sizes[entry]
        hidden_share = np.fmin(1.0, (moves / sizes) ** 2)
        if self.steepening is not None:
            hidden_share *= self.steepening[entry]
        hidden = 2 * totals(costs * hidden_share)
        if blocks.bounded.any():
            for bounds in (blocks.lower, blocks.upper):
                distances = abs(coefs.data - bounds[entry])
                hidden[row[(distances > 0) & (distances <= moves)]] = np.inf
                nearest = np.min(abs(bounds) / self._step_sizes, where=bounds != 0, initial=np.inf)
                hidden[nearest <= errors] = np.inf  # a zero may be near a bound too
        return penalty, hidden

    @cached_property
    def _step_sizes(self) -> Array:
        """How far a coefficient moves for each unit of gradient along its column of norm 1."""
        blocks = self.blocks
        largest = self.norms
        if blocks.has_groups:  # a group's step suits its largest column
            largest = largest.copy()
            by_group = np.maximum.reduceat(largest[blocks.members], blocks.starts[:-1])
            largest[blocks.members] = by_group[blocks.group_of]
        return self.norms / (self.null_curvature * largest**2)


_KNOWN: WeakKeyDictionary[Problem, Sufficiency] = WeakKeyDictionary()


def _amplification(problem: Problem, blocks: Blocks) -> float:
    """How much refitting the m unpenalised coefficients can magnify a residual: sqrt(m) / sigma_min."""
    loss = problem.loss
    unpenalised = ~(blocks.l1.present | blocks.l2.present | blocks.grouped) & (blocks.lower < blocks.upper)
    if not unpenalised.any():  # under least squares, the intercept is orthogonal to the centred columns
        return float(problem.intercept and not loss.quadratic)
    index = np.unique(np.flatnonzero(unpenalised) // problem.width)
    if not can_refit(problem.design, loss, index):
        return np.inf
    norms = problem.norms[index]
    gram = problem.design.gram(loss.row_weights, index, np.zeros(len(index))) / np.outer(norms, norms)
    varies = gram.diagonal() > 0
    least = np.linalg.eigvalsh(gram[np.ix_(varies, varies)]).min(initial=1.0)
    return float(np.sqrt((len(index) + problem.intercept) / least)) if least > 1e-12 else np.inf
