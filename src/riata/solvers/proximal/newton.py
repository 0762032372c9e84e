"""Newton steps along the face of a penalty that is known only by its prox.

For any t, x = prox(z, t) at z = x + t * subgradient. The Jacobian J = Q diag(e) Q' of that prox spans the
face, and the penalty's curvature along it is (1 / e - 1) / t. Trial points pass through the same prox with a
long t, which stops each coefficient at the edge of the face.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cho_factor, cho_solve

from riata._common.arrays import EPS, Array
from riata._numerics.axes import column_lengths, floored_eigh, principal_axes
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.solvers.proximal.composite import Composite, ProxIterate

MAX_ACTIVE = 1_500  # non-zero coefficients, beyond which there are no Newton steps
MAX_STEPS = 10  # in a row
MAX_LENGTH = 1e12  # of t, over a gradient step's
MAX_CAREFUL_LENGTH = 1e40
DIFFERENCE = 1e-8  # the relative step of the finite differences that give J: about sqrt(EPS)
JACOBIAN_ERROR = 1e-6  # an e so near to 0 or 1 is taken to be that
MIN_CAREFUL_SINGULAR_VALUE = 1e-13  # of unit columns: only what is within rounding of zero is dropped


class _ProxFace(NamedTuple):
    active: Array  # the entries of x that may move
    axes: Array | None  # Q; None for the identity
    eigenvalues: Array  # e


class _Landing(NamedTuple):
    """The end of a step."""

    iterate: ProxIterate
    is_full: bool = False


class FaceNewton:
    """`step` is that of a gradient step. `careful` steps are dearer, and all but undamped."""

    def __init__(self, objective: Composite, step: float, careful: bool) -> None:
        self.objective = objective
        self.problem = objective.problem
        self.size = objective.size
        self.step = step
        self.careful = careful
        self.jacobian_size = 0  # the calls of the prox that the last Jacobian took

    def run(self, start: ProxIterate) -> ProxIterate:
        """Step until one is taken in full. A gradient step in between would undo what a short one dropped."""
        if self.careful:
            start = start._replace(subgradient=self._accurate_subgradient(start))
        result = damped_newton(
            _Landing(start),
            lambda now: 0.0 if now.is_full else np.inf,
            self._line,
            tol=0.0,
            max_steps=MAX_STEPS,
            patience=MAX_STEPS,
        )
        return result.state.iterate

    def _accurate_subgradient(self, now: ProxIterate) -> Array:
        """A short step loses a large coefficient's subgradient to rounding, so take one that moves it."""
        coef = now.x[: self.size]
        step = self.step
        while True:
            moved = self.objective.prox(coef, step)
            if (
                abs(moved - coef).max() >= DIFFERENCE * abs(coef).max()
                or step >= MAX_CAREFUL_LENGTH * self.step
            ):
                break
            step *= 100
        subgradient = now.subgradient.copy()
        np.copyto(subgradient[: self.size], (coef - moved) / step, where=moved != 0)
        return subgradient

    def _line(self, landing: _Landing, _: float) -> Line[_Landing] | None:
        objective = self.objective
        now = landing.iterate
        active = np.flatnonzero(now.x[: self.size])
        if not 0 < len(active) <= MAX_ACTIVE:
            return None
        # A t that is long enough for the prox to cancel any coefficient.
        longest = 4 * abs(now.x[active]).max() / max(abs(now.subgradient[active]).max(), 1e-300)
        t = max(self.step, min(longest, (MAX_CAREFUL_LENGTH if self.careful else MAX_LENGTH) * self.step))
        z = now.x + t * now.subgradient
        face = self._with_intercept(self._face(now.x, z[: self.size], t, active))
        gradient = (now.gradient + now.subgradient)[face.active]
        gradient = gradient if face.axes is None else gradient @ face.axes
        solve = self._by_square_root if self.careful else self._by_cholesky
        try:
            along = -solve(now, face, (1 / face.eigenvalues - 1) / t, gradient) / face.eigenvalues
        except LinAlgError:
            return None
        direction = np.zeros(len(z))
        direction[face.active] = along if face.axes is None else face.axes @ along

        def trial(length: float) -> tuple[float, _Landing]:
            """A bound on the objective's rise, less its rounding."""
            x, subgradient = objective.prox_and_subgradient(z + length * direction, t)
            eta = objective.eta(x)
            # By convexity the penalty has risen by at most subgradient'(x - now.x).
            rise = objective.value(x, eta) - now.value + subgradient @ (x - now.x)
            rise -= 16 * EPS * (abs(now.value) + abs(subgradient) @ abs(x))
            if self.careful:  # large coefficients cancel in eta
                rise -= EPS * self.problem.null.unit * (objective.norms @ abs(x))
            if not rise <= 0:  # refused, so spare the gradient
                return rise, landing
            return rise, _Landing(objective.iterate(x, subgradient, eta), length == 1)

        return Line(trial, 0.0, min_length=0.25**19, shrink=0.25)

    def _face(self, coef: Array, z: Array, t: float, active: Array) -> _ProxFace:
        """Q and e by finite differences, over the `active` coefficients."""
        nudges = DIFFERENCE * abs(z[active]).max() * np.sign(coef[active])
        z = z.copy()
        z[active] += 100 * nudges  # clear of the kink at zero, which a coefficient may only just have left
        here = self.objective.prox(z, t)[active]

        def response(places: Array, nudge: Array) -> Array:
            nudged = z.copy()
            nudged[places] += nudge
            return self.objective.prox(nudged, t)[active] - here

        probe = nudges * np.random.default_rng(0).uniform(1, 2, len(active))
        if np.allclose(response(active, probe), probe, rtol=JACOBIAN_ERROR, atol=0):
            self.jacobian_size = 0
            return _ProxFace(active, None, np.ones(len(active)))
        self.jacobian_size = len(active)
        jacobian = np.array([response(j, nudge) / nudge for j, nudge in zip(active, nudges, strict=True)])
        eigenvalues, axes = np.linalg.eigh(np.nan_to_num(jacobian + jacobian.T) / 2)
        eigenvalues[eigenvalues > 1 - JACOBIAN_ERROR] = 1.0
        kept = eigenvalues > JACOBIAN_ERROR
        return _ProxFace(active, axes[:, kept], eigenvalues[kept])

    def _with_intercept(self, face: _ProxFace) -> _ProxFace:
        if not self.problem.intercept:
            return face
        width = self.problem.width
        return _ProxFace(
            np.r_[face.active, self.size + np.arange(width)],
            None if face.axes is None else block_diag(face.axes, np.eye(width)),
            np.r_[face.eigenvalues, np.ones(width)],
        )

    def _by_cholesky(self, now: ProxIterate, face: _ProxFace, curvatures: Array, gradient: Array) -> Array:
        """Solve (Q'HQ + diag(curvatures)) d = gradient, with a damping that suits a singular H."""
        columns, places = self._columns(face.active)
        hessian = self.problem.loss.curvature(now.eta).gram(columns)[np.ix_(places, places)]
        hessian = hessian + np.diag(self._ridge(face.active))
        if face.axes is not None:
            hessian = face.axes.T @ hessian @ face.axes
        diagonal = np.diag_indices_from(hessian)
        hessian[diagonal] += curvatures
        hessian[diagonal] += 1e-10 * hessian[diagonal] + 1e-16 / self.step
        return cho_solve(cho_factor(hessian, check_finite=False), gradient, check_finite=False)

    def _by_square_root(self, now: ProxIterate, face: _ProxFace, curvatures: Array, gradient: Array) -> Array:
        """The same by a square root of H, which loses half as many digits."""
        columns, places = self._columns(face.active)
        basis, triangle = np.linalg.qr(columns)
        values, vectors = floored_eigh(self.problem.loss.curvature(now.eta).gram(basis), 0.0)
        root = np.sqrt(values)[:, None] * vectors.T @ np.kron(triangle, np.eye(self.problem.width))
        root = np.vstack([root[:, places], np.diag(np.sqrt(self._ridge(face.active)))])
        root = np.vstack([root if face.axes is None else root @ face.axes, np.diag(np.sqrt(curvatures))])
        lengths = column_lengths(root)
        axes = principal_axes(root / lengths, atol=MIN_CAREFUL_SINGULAR_VALUE)
        return axes.solve_normal(gradient / lengths) / lengths

    def _columns(self, active: Array) -> tuple[Array, Array]:
        """The columns of those coefficients, and the place of each in the Hessian over them."""
        width = self.problem.width
        used, column = np.unique(active // width, return_inverse=True)
        columns = self.problem.design.columns(used[used * width < self.size])
        if self.problem.intercept:
            columns = np.column_stack([columns, np.full(len(columns), self.objective.constant)])
        return columns, column * width + active % width

    def _ridge(self, active: Array) -> Array:
        return np.r_[self.objective.operator.ridge, np.zeros(self.problem.width)][active]
