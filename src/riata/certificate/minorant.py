"""How far an objective F can lie above its least, given an affine function below it.

If F(c) >= F(b) - slack + r'(c - b) for every c, then F(b) - F(c*) <= slack + r'(b - c*). A small r is not
enough, for the solution c* may be far away. Two things keep it near:

- the penalty, on a coefficient with an l1, group or ridge weight, or with two bounds;
- the loss, on the others. There r = X'w, so that r'(b - c*) = w'(eta - eta*), and w is large exactly where
  those columns are nearly dependent.
"""

from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from riata._common.arrays import EPS, Array
from riata.certificate.base import MAX_SUBOPTIMALITY, relative_excess
from riata.losses.curvature import Diagonal
from riata.problem import Point, Problem
from riata.problem.axes import axes_of

MAX_ITERATIONS = 200  # in the search for w, where the columns are too many to factorise

_SLOPES: WeakKeyDictionary[Problem, dict[float, list[float]]] = WeakKeyDictionary()


class Minorant:
    """The affine function at a point.

    Args:
        value: The loss at the point; `penalty` is the rest of F.
        slack: How far the affine function lies below F at the point.
        residual: r, over the flat coefficients; `intercept_residual` is its entry for the intercept.
        predictor_scale: A typical change in the linear predictor.
        error: How far each entry of r may be out.
        slope: The slope of the coupled terms, if it is known. Otherwise it is measured from their values.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        value: float,
        penalty: float,
        slack: float,
        residual: Array,
        intercept_residual: Array,
        predictor_scale: float,
        error: Array | float = 0.0,
        slope: float | None = None,
    ) -> None:
        self.problem = problem
        self.point = point
        self.slope = slope
        self.predictor_scale = predictor_scale
        self.slack = max(slack, 0.0)
        self.residual = residual
        self.intercept_residual = np.ravel(intercept_residual) * problem.intercept
        self.error = error + np.zeros(problem.size)
        self.objective = value + penalty
        self.height = abs(self.objective - problem.loss.saturated())  # a loss with no least may lie below
        blocks = problem.blocks
        self.ridge = blocks.l2.at(point.lam)
        self.threshold = blocks.l1.at(point.lam)  # each coefficient's penalty is at least this times |b_j|
        sizes = np.diff(blocks.starts)
        self.threshold[blocks.members] += (blocks.group.at(point.lam) / np.sqrt(sizes))[blocks.group_of]

    def suboptimality(self) -> float:
        return max(self.violation(), self.relative(self.gap))

    def relative(self, gap: float) -> float:
        """A gap, as a share of the least objective above the saturated loss."""
        if gap <= MAX_SUBOPTIMALITY / 2 * self.height:
            return gap / (self.height - gap) if gap > 0 else 0.0
        return relative_excess(self.problem, self.point, gap)

    def violation(self) -> float:
        """The largest entry of r, as a share of the penalty's slope along that coefficient."""
        slope = self.threshold + self.ridge * self.typical + self.coupled_slope
        return float(np.max((abs(self.residual) + self.error)[slope > 0] / slope[slope > 0], initial=0.0))

    @cached_property
    def gap(self) -> float:
        """The bound on F(b) - F(c*): the first that is small enough, or else the best."""
        problem = self.problem
        best = np.inf
        unpenalised = not any(t.strength.at(self.point.lam) for t in problem.terms if not t.is_constraint)
        if (
            unpenalised
            and getattr(problem.loss, "has_least", True)
            and self.objective >= problem.loss.saturated()
        ):
            best = self.height
        for loose in self._unpenalised_columns():
            best = min(best, self.slack + self._max_decrease(loose))
            if best <= MAX_SUBOPTIMALITY / 2 * self.height:
                break
        return best

    @cached_property
    def typical(self) -> float:
        """The size of the coefficients, to a factor of 2."""
        size = abs(self.point.coef).max() or self.predictor_scale / self.problem.norms.max()
        return float(4.0 ** np.round(np.log2(size) / 2))

    @cached_property
    def coupled_slope(self) -> Array:
        """For the terms that are known only by their values: the mean slope between -z and z, for signs z."""
        problem = self.problem
        known = _SLOPES.setdefault(self.problem, {})
        terms = [term for term in problem.coupled if not term.is_constraint]
        if terms and self.slope is not None:
            return self.slope * np.any([term.acts_on(problem.size) for term in terms], axis=0)
        if terms and self.typical not in known:
            signs = np.random.default_rng(0).permutation(np.resize([1.0, -1.0], problem.size))
            z = self.typical * signs
            rises = [term.size(z) + term.size(-z) - 2 * term.size(0 * z) for term in terms]
            runs = [2 * self.typical * max(term.acts_on(problem.size).sum(), 1) for term in terms]
            known[self.typical] = [rise / run for rise, run in zip(rises, runs, strict=True)]
        slope = np.zeros(problem.size)
        for term, mean in zip(terms, known.get(self.typical, ()), strict=True):
            if 0 < mean < np.inf:
                slope += term.strength.at(self.point.lam) * mean * term.acts_on(problem.size)
        return slope

    def _unpenalised_columns(self) -> Iterator[Array]:
        """Choices of the columns that are left to the loss: those that no weight holds, and then all."""
        problem = self.problem
        blocks = self.problem.blocks
        held = (self.threshold > 0) | (self.ridge > 0) | np.isfinite(blocks.upper - blocks.lower)
        loose = np.flatnonzero(~held.reshape(-1, problem.width).all(axis=1))
        if axes_of(problem, loose) is None:  # too many: the coupled terms' slope must stand for a weight
            loose = np.flatnonzero(~(held | (self.coupled_slope > 0)).reshape(-1, problem.width).all(axis=1))
        yield loose
        every = np.arange(problem.shape[0])
        if len(loose) < len(every) and axes_of(problem, every):
            yield every

    def _max_decrease(self, loose: Array) -> float:
        """A bound on r'(b - c*)."""
        problem = self.problem
        width = self.problem.width
        by_column = self.residual.reshape(-1, width)
        wanted = np.vstack([by_column[loose] / problem.norms[loose, None], self.intercept_residual])
        root = np.sqrt(problem.loss.row_weights)[:, None]
        error_in_w = 0.0
        axes = axes_of(problem, loose)
        if axes is None:
            scaled = np.column_stack([self._least_norm(loose, each) for each in wanted.T])
        else:
            along = axes.right @ wanted
            errors = self.error.reshape(-1, width)[loose] / problem.norms[loose, None]
            error_in_w = float(np.linalg.norm(abs(axes.right[:, :-1]) @ errors / axes.singular[:, None]))
            scaled = axes.left @ (along / axes.singular[:, None])
        w = (root * scaled).reshape(-1, *problem.loss.outputs)
        rest = self.residual - problem.apply_transpose(w)[0] if w.any() else self.residual.copy()
        if axes is not None:  # the same on these columns, without the rounding of a large w
            whole = len(axes.singular) == len(loose) + problem.intercept
            unexplained = (wanted - axes.right.T @ along)[:-1] * (not whole)
            rest.reshape(-1, width)[loose] = unexplained * problem.norms[loose, None]
        error = self.error.copy()
        error.reshape(-1, width)[loose] = 0.0
        return self._decrease_in_loss(float(np.linalg.norm(scaled)) + error_in_w) + self._decrease_in_penalty(
            rest, error
        )

    def _least_norm(self, loose: Array, wanted: Array) -> Array:
        problem = self.problem
        root = np.sqrt(self.problem.loss.row_weights)

        def forward(v: Array) -> Array:
            gradient = problem.design.rmatmul(root * v) / problem.norms
            return np.append(gradient[loose], problem.intercept * (root @ v))

        def backward(e: Array) -> Array:
            coef = np.bincount(loose, e[:-1], len(problem.norms)) / problem.norms
            return root * (problem.design.matmul(coef) + problem.intercept * e[-1])

        operator = LinearOperator((len(wanted), len(root)), forward, backward, dtype=float)
        return lsmr(operator, wanted, atol=EPS, btol=1e-6, conlim=0, maxiter=MAX_ITERATIONS)[0]

    def _decrease_in_loss(self, length: float) -> float:
        """A bound on w'(eta - eta*), less what the loss's curvature takes back, for w of that length."""
        problem = self.problem
        loss = self.problem.loss
        point = self.point
        # eta* is taken to lie within a few times the spread of this predictor, plus the predictor scale.
        fitted = problem.eta(point.coef, 0 * point.intercept) - (0.0 if loss.offset is None else loss.offset)
        decrease = (
            length * 4 * (self.predictor_scale + float(np.sqrt(np.sum(loss.entry_weights * fitted**2))))
        )
        if loss.smooth and decrease > MAX_SUBOPTIMALITY / 10 * self.height:
            curvature = loss.curvature(problem.eta(point.coef, point.intercept))
            least = (
                np.min(curvature.diagonal / loss.entry_weights) if isinstance(curvature, Diagonal) else 0.0
            )
            if least:
                decrease = min(decrease, length**2 / least)  # twice the decrease of a quadratic
        return decrease

    def _decrease_in_penalty(self, r: Array, error: Array) -> float:
        """A bound on r'(b - c*), in which each coefficient is held by whatever holds it best."""
        blocks = self.problem.blocks
        coef = self.point.coef
        size = abs(r) + error
        with np.errstate(divide="ignore", invalid="ignore"):
            by_itself = np.fmin(
                np.where(r > 0, r * (coef - blocks.lower), r * (coef - blocks.upper)),
                size**2 / (2 * self.ridge) + 2 * size * abs(coef),
            )
            # The penalty of c* is at most the height, so r'c* is at most the largest share times that.
            shares = size / (self.threshold + self.coupled_slope)
        weighted = (shares * self.height < by_itself) & (size > 0)
        decrease = size[weighted] @ abs(coef[weighted]) + shares[weighted].max(initial=0.0) * self.height
        # What is left lies along exactly dependent columns, where c* need not differ in size from b.
        unheld = ~weighted & ~np.isfinite(by_itself)
        steps = self.predictor_scale / self.problem.flat_norms
        decrease += 2 * size[unheld] @ (abs(coef) + steps)[unheld]
        return float(decrease + np.maximum(by_itself, 0.0)[~weighted & ~unheld].sum())
