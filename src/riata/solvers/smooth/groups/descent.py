"""The solver of a quadratic model whose penalty has groups."""

from functools import partial

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit.vec8 import LANES
from riata._numerics.threads import blas_threads, side_by_side
from riata.solvers.smooth.groups import newton, sweeps
from riata.solvers.smooth.groups.forms import Form, resized
from riata.solvers.smooth.groups.guesses import NODES, STRIDE, guessed
from riata.solvers.smooth.groups.layout import GRAM, Batch, Room, rooms_for
from riata.solvers.smooth.groups.sweeps import COARSE, ENDING, LAM, SLOW, SOLVED, TOL
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.subproblem import Subproblem

SETS = 2  # of LANES lams, side by side
TOGETHER = SETS * LANES
MAX_ROUNDS = 6
MAX_ENTRIES = 3e9  # visited before a return to Python, where Ctrl-C is seen
MIN_SHARED = 30_000  # entries in a sweep, that repay waking a thread


class BlockDescent(Subproblem):
    """Block coordinate descent, deflated and extrapolated; where that is slow, Newton's method takes over."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.form = Form(hessian)
        self.failures = 0  # in a row, of the sweeps
        self.wary = False  # set once an answer has come back for repair: from then on each is checked
        self.answers: dict[float, Array] = {}  # the latest, by lam, for a quadratic loss
        self.rooms: list[Room]  # one for each thread
        self.stiffness = np.ones(0)  # of each block, over its diagonal
        self._adopt()

    def _adopt(self) -> None:
        """Fit what is kept to the form."""
        form, q = self.form, self.form.quadratic
        self.hessian, self.reached = form.hessian, np.inf
        self.stiffness = resized(self.stiffness, len(form.metric.places))
        self.entries = (q.matrix.size + 2 * q.data.size) * form.outputs + 100 * form.size  # of a sweep
        threads = SETS if self.entries >= MIN_SHARED else 1
        self.rooms = rooms_for(threads, form.penalty.starts, form.outputs, form.width)
        self.setup = 4 + (form.size / form.outputs**2 / 30 if form.kind == GRAM else 0)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        if self.form.size != self.work.size:
            self.rooms.clear()  # before larger ones are made
            self.form.grow()
            self._adopt()
        coefs, tol, units = np.array(anchor), tol / self.work.problem.null.unit, self.form.units
        if not self.work.problem.loss.quadratic:  # an anchor is then the best guess at the model's minimiser
            self._minimise(Batch(np.array(anchor), np.array(gradient), coefs, units), lams, tol)
            return coefs

        # A quadratic loss has one path to follow. Each answer guides the guesses at the next.
        self.wary, self.reached = self.wary or lams[0] >= self.reached, lams[-1]
        for first in range(0, len(lams), TOGETHER):
            rows, last = slice(first, first + TOGETHER), slice(first - 1, first)
            batch = Batch(np.array(anchor[rows]), np.array(gradient[rows]), coefs[rows], units)
            if first and self.hessian.exact:  # the nearer the anchor, the less float32 has to carry
                batch.gradient[:] = gradient[last] + self.hessian.apply(coefs[last] - anchor[last])
                batch.anchor[:] = coefs[last]
            if start is not None or self.answers:
                coefs[rows] = self._guesses(lams[rows]) if start is None else start[rows]
            self._minimise(batch, lams[rows], tol[rows])
            self.answers.update(zip(lams[rows].tolist(), coefs[rows], strict=True))
        self.answers = dict(sorted(self.answers.items())[: len(lams) + NODES * STRIDE])
        return coefs

    def _guesses(self, lams: Array) -> Array:
        """An answer that was found before, maybe on too few columns; or else a guess from those above."""
        answers, size = self.answers, self.form.size
        above = sorted(lam for lam in answers if lam > lams[0])[: NODES * STRIDE] or [max(answers)]
        guesses = guessed(np.array(above), np.array([resized(answers[lam], size) for lam in above]), lams)
        for i, lam in enumerate(lams.tolist()):
            if lam in answers:
                guesses[i] = resized(answers[lam], size)
        return guesses

    def _minimise(self, batch: Batch, lams: Array, tol: Array) -> None:
        """Move the batch's coefficients to the minimisers."""
        form, (anchor, gradient, coefs, _), failed = self.form, batch, []
        rows, wary = np.arange(len(lams)), self.wary or len(lams) == 1 or not form.exact
        for turn in range(1, MAX_ROUNDS + 1):
            endings = self._descend(batch, rows, lams, tol / turn)
            failed += rows[endings == SLOW].tolist()
            if not len(rows := rows[(endings == COARSE) | ((endings == SOLVED) & wary)]):
                break
            # Check by a finer product, and go on from there.
            if turn == 1:  # Newton's method must not start from where sweeps went astray
                batch = batch._replace(anchor=anchor.copy(), gradient=gradient.copy())
            batch.gradient[rows] += form.changes(coefs[rows] - batch.anchor[rows], turn == 1 and not wary)
            batch.anchor[rows] = coefs[rows]
            residuals = self.work.selection.residuals(lams[rows], coefs[rows], batch.gradient[rows])[1]
            rows = rows[~(residuals <= 1.5 * tol[rows])]
            if not len(rows) or not form.exact or turn == MAX_ROUNDS:
                failed += rows.tolist()
                break
        self.failures = self.failures + 1 if failed else 0
        for row in sorted(failed):
            guesses, enough = (anchor[row], coefs[max(row - 1, 0)], coefs[row]), tol[row] * form.unit
            with blas_threads():
                coefs[row] = newton.minimise(form, lams[row], anchor[row], gradient[row], guesses, enough)

    def _descend(self, batch: Batch, rows: Array, lams: Array, tol: Array) -> Array:
        """Sweep on those rows for as long as that is worth while, and say how each descent ended."""
        form, K, coefs = self.form, self.form.outputs, batch.coefs
        if form.shift is not None:  # the intercepts take up the centring of sparse columns
            gradient = batch.gradient + np.kron(form.shift, batch.gradient[:, :K])
            batch = batch._replace(anchor=batch.anchor.copy(), gradient=gradient)
            for points in (batch.anchor, coefs):
                points[rows, :K] -= form.shift @ points[rows].reshape(len(rows), -1, K)
        sets = -(-len(rows) // LANES)
        ends = np.arange(sets + 1) * len(rows) // sets
        lanes = rows[np.minimum(ends[:-1, None] + np.arange(LANES), ends[1:, None] - 1)]  # some rows repeat
        books, stiffness = np.empty((sets, 3, LANES)), np.maximum(np.full((sets, 1), 0.8) * self.stiffness, 1)
        books[:, LAM], books[:, TOL], books[:, ENDING] = lams[lanes], tol[lanes], SLOW
        threads = min(sets, len(self.rooms))

        def sweep(thread: int, count: int) -> None:
            shared = form.quadratic, form.penalty, form.metric, self.rooms[thread], batch
            for i in range(sets - 1 - thread, -1, -threads):
                if books[i, ENDING].max() == SLOW:
                    sweeps.descend(*shared, lanes[i], books[i], stiffness[i], count)

        most, burst = newton.worth_in_sweeps(form, self.failures), max(20, int(MAX_ENTRIES / self.entries))
        for made in range(0, most, burst):
            side_by_side([partial(sweep, thread, min(most - made, burst)) for thread in range(threads)])
            if books[:, ENDING].max() != SLOW:
                break
        if form.shift is not None:
            coefs[rows, :K] += form.shift @ coefs[rows].reshape(len(rows), -1, K)
        self.stiffness, endings = stiffness.max(axis=0), np.empty(len(lams))
        endings[lanes] = books[:, ENDING]
        return endings[rows]
