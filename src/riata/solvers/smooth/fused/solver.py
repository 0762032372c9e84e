"""The fused lasso with a design matrix, under any smooth loss.

Coordinate descent stalls on this penalty, since fused coefficients must move together. Instead each step
minimises, with g and Q the loss's gradient and Hessian at the current b_0, and M a diagonal metric,

    <g, b - b_0> + (b - b_0)' Q (b - b_0) / 2 + penalty(b) + (b - b_0)' M (b - b_0) / (2 sigma).

Its answer is the fixed point of b = prox(b_0 - sigma (g + Q (b - b_0)) / M). The prox is exact, and linear
wherever its pieces stay the same, so a semismooth Newton method finds that point with one unknown a piece.
Pieces merge and split many at a time. As sigma grows the steps become Newton's for the whole problem.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import EPS, Array, Sparse
from riata.certificate.fused import fused_residual, sufficient_residuals, why_not_fused
from riata.certificate.lam_max import search_lam_max
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.penalties.blocks import Level
from riata.penalties.fused import EXACT_TIES
from riata.penalties.gauge import least_lam
from riata.problem import Point, Problem, linear_predictor
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.smooth.fused.penalty import FusedPenalty

MAX_STEPS = 300
MIN_AIM = 1e-10  # short of this the solver does not go just to spare the certificate its gap
MAX_NEWTON_STEPS = 25
FIRST_SIGMA = 30  # at most, for a new lam: past this, finding which pieces change takes many line searches
SAFE_SIGMA, MAX_SIGMA = 1e7, 1e11  # rounding in the prox is about sigma * EPS, in units of the residual
MAX_PIECES = 1_500  # in a Newton system that is factorised; larger ones go to conjugate gradients
MAX_ENTRIES = 20_000_000  # in a dense copy of X, or of its sums over pieces
MAX_SPARSE_ENTRIES = 100_000  # in a dense copy of a sparse X


class FusedSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return why_not_fused(problem)

    def lam_max(self, problem: Problem) -> float | None:
        """Fit the null model at a lam far too large, then find the least lam that holds its gradient."""
        blocks, term = problem.blocks, FusedPenalty(problem, 0.0).term
        if blocks.bounded.any():
            return search_lam_max(problem, lambda _, lams: (self._exact(problem, lam) for lam in lams))
        rates = np.append(term.strength.rate * term.costs, blocks.l1.rate)
        if not (rates > 0).any():
            return None
        huge = 1e3 * problem.null.unit * problem.flat_norms.sum() / rates[rates > 0].min()
        null = self._exact(problem, huge)
        if problem.bounded_size(null.coef) > 0 or term.size(null.coef) > 0:
            return None
        pull = -problem.gradient(null)[0] - blocks.l2.fixed * null.coef - blocks.l1.fixed * np.sign(null.coef)
        l1 = Level(blocks.l1.fixed * (null.coef == 0), blocks.l1.rate)
        if np.abs(pull / problem.flat_norms).max() <= 1e-10 * problem.null.unit:
            return 0.0
        return least_lam(term, term.strength, l1, pull, problem.flat_norms**2) * (1 + 1e-9)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        start = settings.start or Point(0.0, problem.null.coef, problem.null.intercept)
        start = replace(start, coef=FusedPenalty(problem, 0.0).within(start.coef))
        descent, points, kkt = Descent(problem, start), [], []
        # A single fit goes well past tol, which the last few Newton steps make cheap.
        aim = settings.tol if len(lams) > 1 else max(settings.tol * 1e-3, min(settings.tol, 1e-12))
        aims = np.minimum(aim, np.maximum(sufficient_residuals(problem, lams), MIN_AIM))
        if len(lams) > 1:  # it is often the null model, whose ties the lams down to lam_max must inherit
            aims[0] = min(aims[0], MIN_AIM)
        for lam, aim in zip(lams, aims, strict=True):
            kkt.append(descent.solve(FusedPenalty(problem, float(lam)), aim, settings.max_iter or MAX_STEPS))
            points.append(descent.point(float(lam)))
            settings.advance(1)
        return Solutions.of(points, kkt)

    def _exact(self, problem: Problem, lam: float) -> Point:
        return self.path(problem, np.array([lam]), Settings(tol=1e-12)).point(0)


class Space:
    """The map A from z = (coefficients, intercepts) to the linear predictor, less its offset."""

    def __init__(self, problem: Problem) -> None:
        self.problem, (self.n, self.p) = problem, problem.design.shape
        self.size = problem.size + problem.width * problem.intercept
        design = problem.design
        self.sparse = None  # for a sparse X: X' uncentred, and what centring subtracts
        if isinstance(design, Scaled) and isinstance(design.raw, Compressed):
            columns, centre = design.sparse_columns(np.arange(self.p))
            self.sparse = columns.T, centre
        self.stored = self.n * self.p if self.sparse is None else self.sparse[0].nnz

    @cached_property
    def transposed(self) -> Array | None:
        """X' with a last row for any intercept, if it is small enough to copy."""
        if self.n * self.p > (MAX_ENTRIES if self.sparse is None else MAX_SPARSE_ENTRIES):
            return None
        rows = np.ones((self.p + self.problem.intercept, self.n))
        rows[: self.p] = self.problem.design.columns(np.arange(self.p)).T
        return rows

    def push(self, z: Array | Sparse) -> Array:
        """A z, for a vector or for each row of a CSR batch."""
        problem, outputs = self.problem, self.problem.loss.outputs
        if self.transposed is not None and not outputs:
            return z @ self.transposed
        coefs, intercepts = z[..., : problem.size], np.zeros((*z.shape[:-1], *outputs))
        if problem.intercept:
            last: Any = z[..., problem.size :]
            intercepts = (last.toarray() if sp.issparse(z) else last).reshape(intercepts.shape)
        if self.sparse is not None and sp.issparse(z) and not outputs:  # one pass over X for all the pieces
            rows, centre = self.sparse
            return (coefs @ rows).toarray() + (intercepts - coefs @ centre)[:, None]
        return linear_predictor(problem.design, coefs, intercepts, None, outputs)

    def pull(self, per_row: Array) -> Array:
        """A' r."""
        if self.transposed is not None:
            return (self.transposed @ per_row).ravel()
        return np.append(*self.problem.pull_back(per_row))[: self.size]


class Hessian:
    """Q = A' H A. For a tall design it is formed, and then no Newton step reads X."""

    def __init__(self, space: Space, curvature: Curvature) -> None:
        self.space, self.curvature, self.matrix = space, curvature, None
        if space.transposed is not None and space.size <= min(space.n / 2, MAX_ENTRIES**0.5):
            self.matrix = curvature.gram(space.transposed.T)

    def times(self, z: Array) -> Array:
        if self.matrix is not None:
            return self.matrix @ z
        return self.space.pull(self.curvature.apply(self.space.push(z)))

    def solve(self, members: Sparse, diagonal: Array, rhs: Array) -> Array:
        """Solve (E Q E' + diag(diagonal)) x = rhs, where row j of E = `members` marks piece j."""
        count, rows = len(rhs), self.space.n * self.space.problem.width
        # Forming the system must cost no more than the passes over X of conjugate gradients.
        most = min(
            max(3 * rows, 300), MAX_PIECES, MAX_ENTRIES / rows, (2000 * self.space.stored / rows) ** 0.5
        )
        if self.matrix is not None:
            system = members @ (members @ self.matrix).T
        elif count <= most:
            sums = self.space.push(members)
            system = sums.reshape(count, rows) @ self.curvature.apply(sums).reshape(count, rows).T
        else:
            across = members.T.tocsr()
            operator = LinearOperator(
                (count, count), lambda x: members @ self.times(across @ x) + diagonal * x
            )
            return cg(operator, rhs, rtol=1e-2, maxiter=100, M=sp.diags_array(1 / diagonal))[0]
        system.flat[:: count + 1] += diagonal + 1e-13 * system.diagonal()
        # Not SciPy's Cholesky: its BLAS threads would contend with NumPy's at every step.
        return np.linalg.solve(system, rhs)


class Descent:
    """The state that one lam hands to the next: the solution z, the Hessian and sigma."""

    def __init__(self, problem: Problem, start: Point) -> None:
        self.problem, self.space, self.sigma = problem, Space(problem), 1.0
        norms = np.append(problem.flat_norms, np.ones(problem.width))[: self.space.size]
        self.metric = problem.null.stiffness * norms**2
        self.hessian: Hessian | None = None
        self.move_to(np.append(start.coef, start.intercept)[: self.space.size])

    def point(self, lam: float) -> Point:
        problem, intercept = self.problem, np.zeros(self.problem.loss.outputs)
        if problem.intercept:
            intercept = self.z[problem.size :].reshape(intercept.shape)
        return Point(lam, self.z[: problem.size], intercept, EXACT_TIES)

    def certified(self, lam: float) -> float:
        """The certificate's residual, which does not rest on the prox."""
        size = self.problem.size
        return fused_residual(
            self.problem, self.point(lam), self.gradient[:size], np.append(self.gradient[size:], 0.0)
        )

    def predictor(self, z: Array) -> Array:
        offset = self.problem.loss.offset
        return self.space.push(z) + (0.0 if offset is None else offset)

    def move_to(self, z: Array, eta: Array | None = None) -> None:
        self.z, self.eta = z, self.predictor(z) if eta is None else eta
        self.gradient = self.space.pull(self.problem.loss.gradient(self.eta))

    def solve(self, penalty: FusedPenalty, tol: float, most: int) -> float:
        """Step until the KKT residual is within `tol` at an output of the prox. Returns that residual."""
        loss, size, least, stalled, exact = self.problem.loss, self.problem.size, np.inf, 0, True
        sigma = self.sigma
        for step in range(most + 1):
            kkt = penalty.residual(self.z[:size], self.gradient[:size], np.append(self.gradient[size:], 0.0))
            stalled = 0 if kkt < 0.9 * least or kkt > 1e-8 else stalled + 1
            if exact and kkt <= tol and (certified := self.certified(penalty.lam)) <= tol:
                return certified
            if (exact and stalled > 4) or step == most:
                break
            # A formed Hessian is costly, and serves for as long as steps keep gaining.
            slow = kkt > 0.3 * least
            if self.hessian is None or (not loss.quadratic and (slow or self.hessian.matrix is None)):
                self.hessian = Hessian(self.space, loss.curvature(self.eta))
            least = min(least, kkt)
            target, effort = Step(self, penalty, self.hessian, sigma, tol).solve()
            share = self._search(penalty, target)
            exact = share in (0.0, 1.0) and (exact or share == 1.0)
            failed = share < 1 or effort == MAX_NEWTON_STEPS
            growth = 0.25 if failed else 100 if effort == 0 else 10 if effort <= 3 else 3
            if step == 0:  # the next lam starts where its first step should take a few Newton steps
                change = 2 if effort <= 1 else 1 if effort <= 5 else 0.3
                self.sigma = min(max(sigma * change, 1.0), FIRST_SIGMA)
            sigma = min(sigma * growth, max(slow * kkt / (4 * EPS), SAFE_SIGMA), MAX_SIGMA)
        return self.certified(penalty.lam)

    def _search(self, penalty: FusedPenalty, target: Array) -> float:
        """Move towards `target` as far as the objective does not rise. Returns the share of the way."""
        loss, size = self.problem.loss, self.problem.size
        value, cost = float(loss.value(self.eta)), penalty.value(self.z[:size])
        rounding = 1e3 * EPS * (abs(value) + cost + np.abs(loss.gradient(self.eta) * self.eta).sum())
        far = self.predictor(target)
        for share in 0.25 ** np.arange(8):
            z, eta = (target, far) if share == 1 else (self.z + share * (target - self.z), None)
            with np.errstate(all="ignore"):
                reached = loss.value(self.eta + share * (far - self.eta)) + penalty.value(z[:size])
            if reached <= value + cost + rounding:
                self.move_to(z, eta)
                return share
        return 0.0


class Step:
    """One proximal step. The unknown is a guess e at b - b_0; b(e) is the prox that it leads to."""

    def __init__(
        self, descent: Descent, penalty: FusedPenalty, hessian: Hessian, sigma: float, tol: float
    ) -> None:
        self.start, self.gradient, self.penalty, self.hessian = descent.z, descent.gradient, penalty, hessian
        self.metric, self.size = descent.metric / sigma, descent.problem.size
        self.scale = np.sqrt(descent.problem.null.stiffness / descent.metric) / descent.problem.null.unit
        self.tol = tol

    def evaluate(self, guess: Array, curved: Array) -> tuple[Array, float]:
        """b(e), and the dual objective, which is convex in e and has gradient Q (e - (b - b_0))."""
        slope, size = self.gradient + curved, self.size
        z = self.start - slope / self.metric
        z[:size] = self.penalty.prox(self.start[:size], slope[:size], self.metric[:size])
        move = z - self.start
        return z, guess @ curved / 2 - (slope + self.metric * move / 2) @ move - self.penalty.value(z[:size])

    def solve(self) -> tuple[Array, int]:
        """The step's end, and the Newton steps that it took."""
        guess = self._first_guess()
        curved = self.hessian.times(guess)
        z, merit = self.evaluate(guess, curved)
        for effort in range(MAX_NEWTON_STEPS):
            error = guess - (z - self.start)
            slope = self.hessian.times(error)
            wanted = 0.2 * np.abs(self.scale * self.metric * (z - self.start)).max()
            if np.abs(self.scale * slope).max() <= max(wanted, self.tol / 10) and slope @ error <= self._room(
                z
            ):
                return z, effort
            along = self._along_pieces(z, slope)
            direction, bend = along - error, self.hessian.times(along) - slope
            descent, share = slope @ direction, 1.0
            rounding = 1e3 * EPS * (abs(merit) + self.penalty.value(z[: self.size]))
            while True:
                trial, reached = self.evaluate(guess + share * direction, curved + share * bend)
                if reached <= merit + 1e-4 * share * descent + rounding or share < 1e-10:
                    break
                # The least of the parabola through what is known, within safe limits.
                share *= np.clip(share * descent / (2 * (share * descent + merit - reached)), 0.1, 0.5)
            guess, curved, z, merit = guess + share * direction, curved + share * bend, trial, reached
        return z, MAX_NEWTON_STEPS

    def _first_guess(self) -> Array:
        """The step if every piece, and every sign, stays as it is."""
        penalty, coef = self.penalty, self.start[: self.size]
        duals = penalty.strength * penalty.term.costs * np.sign(penalty.term.steps(coef))
        slope = self.gradient.copy()
        slope[: self.size] += penalty.term.divergence(duals) + penalty.l1 * np.sign(coef) + penalty.l2 * coef
        return -self._along_pieces(self.start, slope)

    def _room(self, z: Array) -> float:
        """The duality gap is error' Q error / 2; below half of this, the step lowers the objective."""
        return float(self.metric @ (z - self.start) ** 2)

    def _along_pieces(self, z: Array, slope: Array) -> Array:
        """Newton's step for `slope`, keeping the pieces of z whole, and at zero or a bound."""
        penalty, size = self.penalty, self.size
        labels = penalty.term.pieces(z[:size]) if penalty.strength else np.arange(size)
        held = (np.bincount(labels, penalty.l1) > 0)[labels] & (z[:size] == 0)
        held |= (z[:size] == penalty.problem.blocks.lower) | (z[:size] == penalty.problem.blocks.upper)
        labels = np.concatenate((np.where(held, -1, labels), np.arange(size, len(z))))
        order, step = labels.argsort(kind="stable")[np.count_nonzero(held) :], np.zeros(len(z))
        if len(order):
            sizes = np.bincount(labels[order])
            sizes = sizes[sizes > 0]
            starts = np.concatenate(([0], sizes.cumsum()))
            members = sp.csr_array((np.ones(len(order)), order, starts), (len(sizes), len(z)))
            weights = self.metric + np.concatenate((penalty.l2, np.zeros(len(z) - size)))
            step[order] = self.hessian.solve(members, members @ weights, members @ slope).repeat(sizes)
        return step
