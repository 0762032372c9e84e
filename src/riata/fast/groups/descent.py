"""The solver of a quadratic model whose penalty has groups."""

import numpy as np

from riata.arrays import Array
from riata.fast.groups import newton
from riata.fast.groups.deflation import Deflation
from riata.fast.groups.extrapolation import Extrapolation
from riata.fast.groups.forms import Form
from riata.fast.groups.sweeps import FACTORS, GRAM, Penalty, gather, scatter, sweep
from riata.fast.hessian import Hessian
from riata.fast.subproblem import Subproblem

SWEPT = 0.95  # a zero block whose gradient is this near its threshold takes part in the sweeps
WATCHED = 0.75  # or is checked after them
RESOLVED = 1e-6  # the share of a change in the gradient that float32 resolves
MOST_ROUNDS = 6
LEAST_SWEEPS = 60
STATS = [0, 0, 0, 0]


class BlockDescent(Subproblem):
    """Block coordinate descent, deflated and extrapolated; where that is slow, Newton's method takes over."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.failures = 0  # in a row, of the sweeps
        self.wary = False  # set once an answer has come back for repair: from then on each is checked
        self._adopt(None)

    def _adopt(self, before: Form | None) -> None:
        """Take in the working set as it now stands."""
        self.form = form = Form(self.hessian, before)
        blocks = self.work.blocks
        firsts = blocks.members[blocks.starts[:-1]]
        begins = ~blocks.grouped & (np.arange(form.size) % form.outputs == 0)
        begins[firsts] = True
        self.starts = np.append(np.flatnonzero(begins), form.size)
        self.sizes, self.levels = np.diff(self.starts), np.zeros((2, len(self.starts) - 1))
        self.levels[:, np.searchsorted(self.starts, firsts)] = blocks.group
        self.stiffness = np.ones(len(self.sizes))
        self.table, self.reached = np.zeros((8, form.size)), np.inf
        self.setup = 4 + form.size / form.outputs**2 / 30 * (form.kind == GRAM)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        if self.form.size != self.work.size:
            self._adopt(self.form)
        if self.work.problem.loss.quadratic:
            self.wary, self.reached = self.wary or lams[0] >= self.reached, lams[-1]
        coefs = np.array(anchor if start is None else start)
        for i, lam in enumerate(lams):
            if start is None and i:  # carry on the trend of the corrections to the anchors
                last = coefs[i - 1] - anchor[i - 1]
                trend = last - (coefs[i - 2] - anchor[i - 2]) if i > 1 else last * 0
                ratio = min((lams[i - 1] - lam) / (lams[i - 2] - lams[i - 1]), 2) if i > 1 else 0
                coefs[i] += (last + ratio * trend) * (coefs[i - 1] != 0)
            coefs[i] = self._minimise(
                lams[i : i + 1], anchor[i], gradient[i], coefs[i], tol[i], self.wary or len(lams) == 1
            )
        return coefs

    def _minimise(
        self, lam: Array, anchor: Array, gradient: Array, start: Array, tol: float, wary: bool
    ) -> Array:
        form, blocks, null = self.form, self.work.blocks, self.work.problem.null
        weights = self.levels[0] + lam * self.levels[1]
        penalty = Penalty(
            self.starts, weights, blocks.l1.at(lam[0]), blocks.l2.at(lam[0]), blocks.lower, blocks.upper
        )
        guesses, coef, per_scale = (anchor, start), start, float(tol / np.sqrt(null.stiffness))
        for _ in range(MOST_ROUNDS):
            coef, ending = self._descend(penalty, anchor, gradient, coef, per_scale)
            if ending == "slow":
                break
            if ending == "coarse" or (ending == "solved" and (wary or not form.exact)):
                anchor, gradient = coef, gradient + form.times(coef - anchor)
                residual = self.work.selection.residuals(lam, coef[None], gradient[None])[1][0]
                ending = "solved" if residual * null.unit <= 1.5 * tol else "coarse"
            if ending == "solved":
                self.failures = 0
                return coef
            if not form.exact:
                break
        self.failures += 1
        STATS[2] += 1
        return newton.minimise(form, penalty, anchor, gradient, (*guesses, coef), per_scale)

    def _descend(
        self, penalty: Penalty, anchor: Array, gradient: Array, start: Array, tol: float
    ) -> tuple[Array, str]:
        """Sweep from `start`, and say how it ended: solved, missed (a block), coarse (in float32) or slow."""
        form, table, q, K = self.form, self.table, self.form.quadratic, self.form.outputs
        coef, pull, change = table[0], table[1], start - anchor
        coef[:] = start
        np.negative(gradient, out=pull)
        if form.shift is not None:
            change[:K] -= form.shift @ change.reshape(-1, K)
            pull += np.outer(form.shift, pull[:K]).ravel()
        state, signs = np.zeros((K, form.width), np.float32), np.ones(form.width, np.float32)
        signs[-FACTORS:], floor = 0, 0.0
        if change.any():
            scatter(q, state, signs, 0, change)
            gather(q, state, 0, change)
            pull += change
            floor, state[:] = RESOLVED * np.abs(change.reshape(-1, K).T / form.scale).max(), 0

        np.maximum(0.95 * self.stiffness, 1, out=self.stiffness)
        deflation = Deflation(penalty, form.factors, form.own, self.stiffness, coef, pull)
        signs[-FACTORS:], state[:, -FACTORS:] = -deflation.keep, deflation.lag / form.unit
        table[2].reshape(-1, K)[:] = ((1 - deflation.keep) @ form.factors**2)[:, None]
        table[2] += form.own
        nearness = self._nearness(penalty, pull + (deflation.lag @ form.factors).T.ravel())
        swept = (nearness > SWEPT) | np.logical_or.reduceat(coef != 0, self.starts[:-1])
        chosen = np.flatnonzero(swept)
        extrapolation = Extrapolation(
            np.flatnonzero(np.repeat(swept, self.sizes)), table, state, deflation.keep
        )

        ending, most = "slow", newton.worth_in_sweeps(form, LEAST_SWEEPS, self.failures)
        STATS[1] += 1
        for count in range(most):
            STATS[0] += 1
            noise = max(tol, floor) if extrapolation.held < 3 else np.inf
            removed = sweep(q, penalty, chosen, self.stiffness, table, state, signs, noise)
            floor = floor if count else max(floor, 10 * RESOLVED * removed)
            if removed <= max(tol, floor):
                ending = "solved" if floor <= tol else "coarse"
                break
            if count < most - 1:
                extrapolation.advance(form.unit)
        if ending == "solved" and (~swept & (nearness > WATCHED)).any():
            gather(q, state, 0, change)
            if (self._nearness(penalty, pull + change)[~swept] > 1).any():
                ending = "missed"

        free = (coef != 0) & (penalty.lower < coef) & (coef < penalty.upper)
        end = coef + free * deflation.closing_step(state[:, -FACTORS:] * form.unit)
        if form.shift is not None:
            end[:K] += form.shift @ (end - start).reshape(-1, K)
        return np.minimum(np.maximum(end, penalty.lower), penalty.upper), ending

    def _nearness(self, penalty: Penalty, pull: Array) -> Array:
        """||S(pull, l1)|| over the threshold, for each block; infinite outside groups."""
        excess = np.maximum(np.abs(pull) - penalty.l1, 0)
        lengths = np.sqrt(np.add.reduceat(excess * excess, self.starts[:-1]))
        return np.where(penalty.weights > 0, lengths / penalty.weights, np.inf)
