"""The solver of a quadratic model whose penalty has groups."""

import numpy as np

from riata.arrays import Array
from riata.design.threads import blas_threads
from riata.fast.groups import deflation, newton, sweeps
from riata.fast.groups.axes import PrincipalAxes
from riata.fast.groups.continuation import continued
from riata.fast.groups.forms import Form, aligned
from riata.fast.groups.layout import COEF, FACTORS, GRAM, PULL, TABLE, Penalty
from riata.fast.groups.sweeps import COARSE, SLOW, SOLVED
from riata.fast.hessian import Hessian
from riata.fast.subproblem import Subproblem

MOST_ROUNDS = 6
MOST_ENTRIES = 5e9  # visited before a return to Python, where Ctrl-C is seen


class BlockDescent(Subproblem):
    """Block coordinate descent, deflated and extrapolated; where that is slow, Newton's method takes over."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.form = Form(hessian)
        self.failures = 0  # in a row, of the sweeps
        self.wary = False  # set once an answer has come back for repair: from then on each is checked
        self.answers: dict[float, Array] = {}  # the latest, by lam, for a quadratic loss
        self._adopt()

    def _adopt(self) -> None:
        """Fit the blocks and the scratch space to the form."""
        form = self.form
        self.hessian = form.hessian
        self.answers = {lam: np.append(b, np.zeros(form.size - len(b))) for lam, b in self.answers.items()}
        blocks = self.work.blocks
        firsts = blocks.members[blocks.starts[:-1]]
        begins = ~blocks.grouped & (np.arange(form.size) % form.outputs == 0)
        begins[firsts] = True
        starts = np.append(np.flatnonzero(begins), form.size)
        self.levels = np.zeros((2, len(starts) - 1))
        self.levels[:, np.searchsorted(starts, firsts)] = blocks.group
        self.penalty = Penalty(
            starts, self.levels[0], blocks.l1.at(0), blocks.l2.at(0), blocks.lower, blocks.upper
        )
        self.axes = PrincipalAxes(form, self.penalty)
        self.mixed = blocks.l1.rate.any() or blocks.l2.rate.any()
        self.stiffness, self.nearness = np.ones((2, len(starts) - 1))
        self.table, self.reached = np.zeros((TABLE, form.size)), np.inf
        self.state, self.signs = aligned(form.outputs, form.width), aligned(1, form.width)[0]
        self.signs[:] = 1
        entries = (form.quadratic.matrix.size + 10 * form.quadratic.data.size) * form.outputs
        self.burst = max(20, int(MOST_ENTRIES / (entries + 1)))
        self.setup = 4 + (form.size / form.outputs**2 / 30 if form.kind == GRAM else 0)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        if self.form.size != self.work.size:
            self.form.grow()
            self._adopt()
        coefs, exact = np.array(anchor if start is None else start), self.work.problem.loss.quadratic
        if exact:
            self.wary, self.reached = self.wary or lams[0] >= self.reached, lams[-1]
        # A quadratic loss has one path to follow; otherwise follow that of the corrections to the anchors.
        trend = self.answers if exact else {}
        for i, lam in enumerate(lams.tolist()):
            base = 0.0 if exact else anchor[i]
            if start is None and trend:
                coefs[i] = base + continued(trend, lam)
            self._minimise(lam, anchor[i], gradient[i], coefs[i], tol[i], self.wary or len(lams) == 1)
            if start is None:
                trend[lam] = coefs[i] - base
        if exact:
            self.answers = {lam: trend[lam] for lam in sorted(trend)[: len(lams) + 3]}
        return coefs

    def _minimise(
        self, lam: float, anchor: Array, gradient: Array, coef: Array, tol: float, wary: bool
    ) -> None:
        """Move `coef` to the minimiser. If `wary`, check it in float64."""
        form, blocks, null = self.form, self.work.blocks, self.work.problem.null
        starts, _, l1, l2, lower, upper = self.penalty
        if self.mixed:
            l1, l2 = blocks.l1.at(lam), blocks.l2.at(lam)
        penalty = Penalty(starts, self.levels[0] + lam * self.levels[1], l1, l2, lower, upper)
        guesses, per_scale = (anchor, coef.copy(), coef), float(tol / null.stiffness**0.5)
        most = newton.worth_in_sweeps(form, self.failures)
        for _ in range(MOST_ROUNDS):
            for made in range(0, most, self.burst):
                ending = self._descend(
                    penalty, anchor, gradient, coef, per_scale, min(most - made, self.burst)
                )
                if ending != SLOW:
                    break
            if ending == COARSE or (ending == SOLVED and (wary or not form.exact)):
                anchor, gradient = coef.copy(), gradient + form.times(coef - anchor)
                residual = self.work.selection.residuals(np.array([lam]), anchor[None], gradient[None])[1][0]
                ending = SOLVED if residual * null.unit <= 1.5 * tol else COARSE
            if ending == SOLVED:
                self.failures = 0
                return
            if ending == SLOW or not form.exact:
                break
        self.failures += 1
        with blas_threads():
            coef[:] = newton.minimise(form, penalty, anchor, gradient, guesses, per_scale)

    def _descend(
        self, penalty: Penalty, anchor: Array, gradient: Array, coef: Array, tol: float, most: int
    ) -> int:
        """Move `coef` by at most `most` sweeps, and say how they ended."""
        form, table, state, signs, K = self.form, self.table, self.state, self.signs, self.form.outputs
        q, pull, change, moved = form.quadratic, table[PULL], coef - anchor, 0.0
        table[COEF] = coef
        np.negative(gradient, out=pull)
        if form.shift is not None:
            change[:K] -= form.shift @ change.reshape(-1, K)
            pull += np.outer(form.shift, pull[:K]).ravel()
            coef[:K] -= form.shift @ coef.reshape(-1, K)
            table[COEF, :K] = coef[:K]
        state[:], signs[-FACTORS:] = 0, 0
        if change.any():
            sweeps.scatter(q, state, signs, 0, change)
            sweeps.gather(q, state, 0, change)
            pull += change
            moved, state[:] = np.abs(change * form.per_scale).max(), 0

        lag, keep = np.empty((K, FACTORS)), np.empty(FACTORS)
        stiffness, nearness = self.stiffness, self.nearness
        inverse = deflation.begin(penalty, form.factors, form.own, stiffness, table, lag, keep, nearness)
        signs[-FACTORS:], state[:, -FACTORS:] = -keep, lag / form.unit
        ending, count = sweeps.descend(
            q, penalty, self.axes.arrays, nearness, stiffness, table, state, signs, tol, moved, most
        )
        if count > 4:
            self.axes.update(stiffness, keep)
        deflation.finish(penalty, form.factors, table, state[:, -FACTORS:] @ (form.unit * inverse), coef)
        if form.shift is not None:
            coef[:K] += form.shift @ coef.reshape(-1, K)
        return ending
