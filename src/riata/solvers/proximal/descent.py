"""Accelerated proximal gradient steps to find the face, and Newton steps to finish on it.

Only the prox of the penalty is ever called, never its value: b = prox(v, t) says that (v - b) / t is a
subgradient at b, which is enough both to tell that a step went down and to tell how far it is from optimal.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cho_factor, cho_solve

from riata._common.arrays import EPS, Array
from riata.penalties.prox import Prox
from riata.problem import Point, Problem

BURST = 8  # gradient steps between Newton steps, and more where those are dear
MAX_MOVING = 1_500  # coefficients, beyond which there are no Newton steps
MAX_NEWTON = 10  # steps in a row
MAX_LENGTH = 1e40  # of a careful prox's step, over a gradient step's
PATIENCE = 15  # rounds without progress


class OutOfSweeps(Exception):
    """A prox that must iterate has used all that it was allowed."""


class State(NamedTuple):
    x: Array  # the coefficients, then the intercept as the coefficients of a constant column
    eta: Array
    value: float  # of the smooth part
    gradient: Array
    push: Array  # a subgradient of the rest at x, if x came from a prox


class Descent:
    """Solves one problem at one lam after another, keeping the step size.

    A `careful` descent takes dearer Newton steps, which serve columns that are nearly dependent or whose
    scales are far apart.
    """

    def __init__(self, problem: Problem, careful: bool = False) -> None:
        self.problem, self.size, self.careful = problem, problem.size, careful
        self.constant = float(np.median(problem.norms))
        self.norms = np.r_[problem.flat_norms, np.full(problem.width, self.constant)]
        self.step = 1 / (problem.null.stiffness * self.norms.max() ** 2)
        self.burst = BURST

    def solve(self, start: Point, tol: float, rounds: int, sweeps: float) -> tuple[Point, float]:
        """A point whose scaled subgradient is at most `tol`, and its size.

        Else the best in so many `rounds`, or `sweeps` of the prox (and then a size of infinity).
        """
        self.lam = start.lam
        self.prox, self.sweeps = Prox(self.problem.blocks, self.problem.coupled, start.lam), sweeps
        with np.errstate(all="ignore"), suppress(OutOfSweeps):
            best = now = self._state(np.r_[start.coef, np.ravel(start.intercept) / self.constant])
            if not np.isfinite(now.value):
                now = self._state(0 * now.x)
            best = now = before = self._gradient_step(now)
            momentum, waited = 0, 0
            for _ in range(rounds):
                for _ in range(self.burst):
                    if max(self._error(now), self._as_error(self.prox.error)) <= tol:
                        return self._point(now, start.lam), self._error(now)
                    ahead = self._ahead(now, before, momentum / (momentum + 3))
                    before, now = now, self._gradient_step(ahead)
                    # Restart when the momentum points uphill.
                    momentum = 0 if (ahead.x - now.x) @ (now.x - before.x) > 0 else momentum + 1
                if self.careful and (jumped := self._careful_steps(now, 1e-9)):
                    # The residual can no longer tell this point from a worse one.
                    best = now = before = jumped
                    momentum = waited = 0
                    continue
                if (jumped := self._newton_steps(now)) is not now:
                    now = before = self._gradient_step(jumped)
                    momentum = 0
                waited = 0 if self._error(now) < self._error(best) else waited + 1
                best = min(best, now, key=self._error)
                if waited >= PATIENCE and self._error(best) <= self._rounding(best):
                    break
            if self.careful:  # the objective's own rounding may hide what a last step gains
                best = self._careful_steps(best, -1e-6) or best
        return self._point(best, start.lam), self._error(best) if self.prox.sweeps <= sweeps else np.inf

    def _prox(self, values: Array, step: float) -> Array:
        if self.prox.sweeps > self.sweeps:
            raise OutOfSweeps
        return self.prox(values, step)

    def _point(self, state: State, lam: float) -> Point:
        intercept = self.constant * state.x[self.size :].reshape(self.problem.loss.outputs)
        return Point(lam, state.x[: self.size], np.asarray(intercept))

    def _error(self, state: State) -> float:
        error = np.max(abs(state.gradient + state.push) / self.norms) / self.problem.null.unit
        return float(np.inf if np.isnan(error) else error)

    def _rounding(self, state: State) -> float:
        return self._as_error(1e3 * EPS * abs(state.x).max() + self.prox.error)

    def _as_error(self, distance: float) -> float:
        """The error in the subgradient of a prox that is off by this distance."""
        return float(distance / self.step / self.norms.min() / self.problem.null.unit)

    def _eta(self, x: Array) -> Array:
        return self.problem.eta(
            x[: self.size], self.constant * x[self.size :].reshape(self.problem.loss.outputs)
        )

    def _value(self, x: Array, eta: Array) -> float:
        return float(self.problem.loss.value(eta) + self.prox.ridge @ x[: self.size] ** 2 / 2)

    def _state(self, x: Array, push: Array | None = None, eta: Array | None = None) -> State:
        problem, eta = self.problem, self._eta(x) if eta is None else eta
        gradient, slope = problem.pull_back(problem.loss.gradient(eta))
        slope = self.constant * problem.intercept * np.ravel(slope)
        gradient = np.concatenate([gradient + self.prox.ridge * x[: self.size], slope])
        return State(x, eta, self._value(x, eta), gradient, 0 * x if push is None else push)

    def _ahead(self, now: State, before: State, share: float) -> State:
        if not share:
            return now
        x, eta = now.x + share * (now.x - before.x), now.eta + share * (now.eta - before.eta)
        if self.problem.loss.quadratic:
            gradient = now.gradient + share * (now.gradient - before.gradient)
            return State(x, eta, self._value(x, eta), gradient, now.push)
        ahead = self._state(x, eta=eta)
        return ahead if np.isfinite(ahead.value) else now

    def _land(self, target: Array, step: float) -> tuple[Array, Array]:
        """The prox of `target`, and the subgradient there."""
        x = np.concatenate([self._prox(target[: self.size], step), target[self.size :]])
        return x, (target - x) / step

    def _gradient_step(self, start: State) -> State:
        """Backtrack until the curvature along the step is at most 1 / step."""
        self.step *= 1.1
        for _ in range(200):
            end = self._state(*self._land(start.x - self.step * start.gradient, self.step))
            move = end.x - start.x
            rounding = 16 * EPS * abs(move) @ (abs(end.gradient) + self.norms * self.problem.null.unit)
            if (end.gradient - start.gradient) @ move <= move @ move / self.step + rounding:
                break
            self.step /= 2
        # A step much longer than the curvature of the null model allows would only magnify rounding.
        self.step = min(self.step, 1e3 / (self.problem.null.stiffness * self.norms.max() ** 2))
        return end

    def _newton_steps(self, now: State) -> State:
        """Until one is taken in full. A gradient step in between would undo what a short one has dropped."""
        for _ in range(MAX_NEWTON):
            now, share = self._newton_step(now)
            if share in (0, 1):
                break
        return now

    def _careful_steps(self, start: State, gain: float) -> State | None:
        """Newton steps that are all but undamped; None unless they lower the objective by that share."""
        now = start._replace(push=self._accurate_push(start))
        for _ in range(MAX_NEWTON):
            now, share = self._newton_step(now, undamped=True)
            if share in (0, 1):
                break
        before, after = (self.problem.objective(self._point(each, self.lam)) for each in (start, now))
        return now if after < before - gain * abs(before) else None

    def _accurate_push(self, now: State) -> Array:
        """A short step loses the push on a large coefficient to rounding, so take one that moves it."""
        coef, step = now.x[: self.size], self.step
        while step < MAX_LENGTH * self.step:
            if abs((moved := self._prox(coef, step)) - coef).max() >= 1e-8 * abs(coef).max():
                break
            step *= 100
        return np.r_[
            np.where(moved != 0, (coef - moved) / step, now.push[: self.size]), now.push[self.size :]
        ]

    def _newton_step(self, now: State, undamped: bool = False) -> tuple[State, float]:
        """Go down along the face, by the share of a full step that is possible.

        For any t, x = prox(z, t) at z = x + t * push. The Jacobian J = Q diag(e) Q' of that prox spans the
        face, and the penalty's curvature along it is (1 / e - 1) / t. Trial points pass through the same
        prox with a long t, which stops each coefficient at the edge of the face.
        """
        moving = np.flatnonzero(now.x[: self.size])
        if not 0 < len(moving) <= MAX_MOVING:
            return now, 0
        longest = 4 * abs(now.x[moving]).max() / max(abs(now.push[moving]).max(), 1e-300)
        step = max(self.step, min(longest, (MAX_LENGTH if undamped else 1e12) * self.step))
        z = now.x + step * now.push
        axes, slopes = self._face(now.x, z[: self.size], step, moving)
        if self.problem.intercept:
            width = self.problem.width
            moving, slopes = np.r_[moving, self.size + np.arange(width)], np.r_[slopes, np.ones(width)]
            axes = None if axes is None else block_diag(axes, np.eye(width))
        slope = (now.gradient + now.push)[moving]
        slope, bend = slope if axes is None else slope @ axes, (1 / slopes - 1) / step
        try:
            if undamped:
                along = -self._undamped(now, moving, axes, bend, slope) / slopes
            else:
                along = -self._damped(now, moving, axes, bend, slope) / slopes
        except LinAlgError:
            return now, 0
        direction = np.zeros(len(z))
        direction[moving] = along if axes is None else axes @ along

        for share in 0.25 ** np.arange(20):
            x, push = self._land(z + share * direction, step)
            eta = self._eta(x)
            # By convexity the penalty has risen by at most push'(x - now.x).
            rise = self._value(x, eta) - now.value + push @ (x - now.x)
            cancelled = undamped * self.problem.null.unit * (self.norms @ abs(x)) / 16  # rounding in eta
            if rise <= 16 * EPS * (abs(now.value) + abs(push) @ abs(x) + cancelled):
                return self._state(x, push, eta), share
        return now, 0

    def _face(self, coef: Array, z: Array, step: float, moving: Array) -> tuple[Array | None, Array]:
        """Q and e by differences, over the `moving` coefficients. Q is None if J is the identity."""
        nudges, z = 1e-8 * abs(z[moving]).max() * np.sign(coef[moving]), z.copy()
        z[moving] += 100 * nudges  # clear of the kink at zero, which a coefficient may only just have left
        here = self._prox(z, step)[moving]

        def response(places: Array, nudge: Array) -> Array:
            nudged = z.copy()
            nudged[places] += nudge
            return self._prox(nudged, step)[moving] - here

        probe = nudges * np.random.default_rng(0).uniform(1, 2, len(moving))
        if np.allclose(response(moving, probe), probe, rtol=1e-6, atol=0):
            self.burst = BURST
            return None, np.ones(len(moving))
        self.burst = BURST + len(moving) // 8
        jacobian = np.array([response(j, nudge) / nudge for j, nudge in zip(moving, nudges, strict=True)])
        slopes, axes = np.linalg.eigh(np.nan_to_num(jacobian + jacobian.T) / 2)
        return axes[:, slopes > 1e-6], np.where(slopes > 1 - 1e-6, 1.0, slopes)[slopes > 1e-6]

    def _damped(self, now: State, moving: Array, axes: Array | None, bend: Array, slope: Array) -> Array:
        """Solve (Q'HQ + diag(bend)) d = slope, with a damping that suits a singular H."""
        columns, place = self._columns(moving)
        hessian = self.problem.loss.curvature(now.eta).gram(columns)[np.ix_(place, place)]
        hessian = hessian + np.diag(self._ridge(moving))
        if axes is not None:
            hessian = axes.T @ hessian @ axes
        diagonal = np.diag_indices_from(hessian)
        hessian[diagonal] += bend
        hessian[diagonal] += 1e-10 * hessian[diagonal] + 1e-16 / self.step
        return cho_solve(cho_factor(hessian, check_finite=False), slope, check_finite=False)

    def _undamped(self, now: State, moving: Array, axes: Array | None, bend: Array, slope: Array) -> Array:
        """The same by a square root of H, which loses half as many digits."""
        columns, place = self._columns(moving)
        basis, triangle = np.linalg.qr(columns)
        curvatures, rotation = np.linalg.eigh(self.problem.loss.curvature(now.eta).gram(basis))
        root = (
            np.sqrt(curvatures.clip(0))[:, None] * rotation.T @ np.kron(triangle, np.eye(self.problem.width))
        )
        root = np.vstack([root[:, place], np.diag(np.sqrt(self._ridge(moving)))])
        root = np.vstack([root if axes is None else root @ axes, np.diag(np.sqrt(bend))])
        lengths = np.linalg.norm(root, axis=0)
        _, singular, right = np.linalg.svd(root / lengths, full_matrices=False)
        kept = singular > 1e-13
        return (right[kept] @ (slope / lengths) / singular[kept] ** 2) @ right[kept] / lengths

    def _columns(self, moving: Array) -> tuple[Array, Array]:
        """The columns of those coefficients, and the place of each in the Hessian over them."""
        problem, width = self.problem, self.problem.width
        used, place = np.unique(moving // width, return_inverse=True)
        columns = problem.design.columns(used[used * width < self.size])
        if problem.intercept:
            columns = np.column_stack([columns, np.full(len(columns), self.constant)])
        return columns, place * width + moving % width

    def _ridge(self, moving: Array) -> Array:
        return np.r_[self.prox.ridge, np.zeros(self.problem.width)][moving]
