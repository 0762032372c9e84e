"""The solver of a quadratic model whose penalty has groups."""

from functools import partial

import numpy as np

from riata.arrays import Array
from riata.compiled.eights import LANES, aligned
from riata.design.threads import blas_threads, side_by_side
from riata.fast.groups import newton, sweeps
from riata.fast.groups.forms import Form
from riata.fast.groups.guesses import NODES, STRIDE, guessed
from riata.fast.groups.layout import DEPTH, FACTORS, GRAM, WIDEST_PANEL, Room
from riata.fast.groups.sweeps import COARSE, ENDING, LAM, SLOW, SOLVED, TOL
from riata.fast.hessian import Hessian
from riata.fast.subproblem import Subproblem

SETS = 2  # of LANES lams, side by side
TOGETHER = SETS * LANES
MOST_ROUNDS = 6
MOST_ENTRIES = 3e9  # visited before a return to Python, where Ctrl-C is seen
LEAST_SHARED = 30_000  # entries in a sweep, that repay waking a thread


class BlockDescent(Subproblem):
    """Block coordinate descent, deflated and extrapolated; where that is slow, Newton's method takes over."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.form = Form(hessian)
        self.failures = 0  # in a row, of the sweeps
        self.wary = False  # set once an answer has come back for repair: from then on each is checked
        self.answers: dict[float, Array] = {}  # the latest, by lam, for a quadratic loss
        self.stiffness = np.ones(0)
        self._adopt()

    def _adopt(self) -> None:
        """Fit what is kept to the form."""
        form = self.form
        self.hessian, self.reached = form.hessian, np.inf
        self.stiffness = _widened(self.stiffness, len(form.metric.places), 1.0)
        self.rooms: list[Room | None] = [None] * SETS
        self.entries = (
            form.quadratic.matrix.size + 2 * form.quadratic.data.size
        ) * form.outputs + 100 * form.size
        self.setup = 4 + (form.size / form.outputs**2 / 30 if form.kind == GRAM else 0)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        if self.form.size != self.work.size:
            self.form.grow()
            self._adopt()
        coefs, tol = np.array(anchor), tol / self.work.problem.null.unit
        anchor, gradient = np.array(anchor), np.array(gradient)
        waiting = np.arange(len(lams))
        if not self.work.problem.loss.quadratic:  # an anchor is then the best guess at the model's minimiser
            self._minimise(waiting, lams, anchor, gradient, coefs, tol)
            return coefs

        # A quadratic loss has one path to follow. Each answer guides the guesses at the next.
        self.wary, self.reached = self.wary or lams[0] >= self.reached, lams[-1]
        for first in range(0, len(lams), TOGETHER):
            rows = waiting[first : first + TOGETHER]
            if first and self.hessian.exact:  # the nearer the anchor, the less float32 has to carry
                last = slice(first - 1, first)
                gradient[rows] = gradient[last] + self.hessian.apply(coefs[last] - anchor[last])
                anchor[rows] = coefs[rows] = coefs[last]
            if start is not None or self.answers:
                coefs[rows] = self._guesses(lams[rows]) if start is None else start[rows]
            self._minimise(rows, lams, anchor, gradient, coefs, tol)
            self.answers.update(zip(lams[rows].tolist(), coefs[rows], strict=True))
        self.answers = dict(sorted(self.answers.items())[: len(lams) + NODES * STRIDE])
        return coefs

    def _guesses(self, lams: Array) -> Array:
        """An answer that was found before, maybe on too few columns; or else a guess from those above."""
        above = sorted(lam for lam in self.answers if lam > lams[0])[: NODES * STRIDE] or [max(self.answers)]
        guesses = guessed(np.array(above), np.array([self._answer(lam) for lam in above]), lams)
        for i, lam in enumerate(lams.tolist()):
            if lam in self.answers:
                guesses[i] = self._answer(lam)
        return guesses

    def _answer(self, lam: float) -> Array:
        return _widened(self.answers[lam], self.form.size, 0.0)

    def _minimise(
        self, rows: Array, lams: Array, anchor: Array, gradient: Array, coefs: Array, tol: Array
    ) -> None:
        """Move those rows of `coefs` to the minimisers. The same rows of the anchors may move too."""
        form, failed = self.form, []
        most, wary = (
            newton.worth_in_sweeps(form, self.failures),
            self.wary or len(lams) == 1 or not form.exact,
        )
        for turn in range(1, MOST_ROUNDS + 1):
            endings = self._descend(rows, lams, anchor, gradient, coefs, tol / turn, most)
            failed += rows[endings == SLOW].tolist()
            if not len(rows := rows[(endings == COARSE) | ((endings == SOLVED) & wary)]):
                break
            # Check by a finer product, and go on from there.
            gradient[rows] += form.changes(coefs[rows] - anchor[rows], turn == 1 and not wary)
            anchor[rows] = coefs[rows]
            residuals = self.work.selection.residuals(lams[rows], anchor[rows], gradient[rows])[1]
            rows = rows[~(residuals <= 1.5 * tol[rows])]
            if not len(rows) or not form.exact or turn == MOST_ROUNDS:
                failed += rows.tolist()
                break
        self.failures = self.failures + 1 if failed else 0
        for row in sorted(failed):
            guesses = (anchor[row], coefs[max(row - 1, 0)], coefs[row])
            with blas_threads():
                coefs[row] = newton.minimise(
                    form, lams[row], anchor[row], gradient[row], guesses, tol[row] * form.unit
                )

    def _descend(
        self, rows: Array, lams: Array, anchor: Array, gradient: Array, coefs: Array, tol: Array, most: int
    ) -> Array:
        """Move those rows of `coefs` by at most `most` sweeps, and say how each descent ended."""
        form, K, burst = self.form, self.form.outputs, max(20, int(MOST_ENTRIES / self.entries))
        if form.shift is not None:  # the intercepts take up the centring of sparse columns
            anchor, gradient = anchor.copy(), gradient + np.kron(form.shift, gradient[:, :K])
            for points in (anchor, coefs):
                points[rows, :K] -= form.shift @ points[rows].reshape(len(rows), -1, K)
        sets = -(-len(rows) // LANES)
        lanes = rows[np.arange(sets * LANES) * len(rows) // (sets * LANES)].reshape(sets, LANES)
        if len(rows) % LANES:  # no row may be in two sets
            lanes = np.array([np.resize(own, LANES) for own in np.array_split(rows, sets)])
        books, stiffness = np.empty((sets, 3, LANES)), np.tile(self.stiffness, (sets, 1))
        books[:, LAM], books[:, TOL], books[:, ENDING] = lams[lanes], tol[lanes], SLOW

        def sweep(thread: int, count: int) -> None:
            problem = form.quadratic, form.penalty, form.metric, self._room(thread)
            for i in range(thread, sets, SETS):
                if (books[i, ENDING] == SLOW).any():
                    sweeps.descend(
                        *problem, stiffness[i], books[i], lanes[i], anchor, gradient, coefs, form.units, count
                    )

        for made in range(0, most, burst):
            tasks = [partial(sweep, thread, min(most - made, burst)) for thread in range(min(sets, SETS))]
            side_by_side(tasks[::-1]) if self.entries >= LEAST_SHARED else [task() for task in tasks]
            if not (books[:, ENDING] == SLOW).any():
                break
        if form.shift is not None:
            coefs[rows, :K] += form.shift @ coefs[rows].reshape(len(rows), -1, K)
        self.stiffness, endings = stiffness.max(axis=0), np.empty(len(lams))
        endings[lanes] = books[:, ENDING]
        return endings[rows]

    def _room(self, thread: int) -> Room:
        if room := self.rooms[thread]:
            return room
        form, starts = self.form, self.form.penalty.starts
        size, state, lag = form.size, form.outputs * form.width, form.outputs * FACTORS
        block = form.outputs * int(np.diff(starts).max())
        fine = [(size,), (size,), *[(block,)] * 4]
        rough = [
            (state,),
            (lag,),
            (FACTORS,),
            *[(size,)] * 5,
            (DEPTH, state + lag + size),
            (DEPTH, lag + size),
            (DEPTH, DEPTH),
            (DEPTH + 1 + form.outputs, DEPTH),
        ]
        tables = [aligned(*shape, LANES, dtype=float) for shape in fine] + [
            aligned(*shape, LANES) for shape in rough
        ]
        lists = np.empty(starts[-1], np.uintp), np.empty((5, len(starts)), np.intp)
        self.rooms[thread] = room = Room._make(
            [*tables, *lists, np.empty((starts[-1], WIDEST_PANEL), np.float32)]
        )
        return room


def _widened(values: Array, size: int, filling: float) -> Array:
    return values[:size] if len(values) >= size else np.append(values, np.full(size - len(values), filling))
