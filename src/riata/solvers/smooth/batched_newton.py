"""The state of a batch of lams whose Newton steps are taken together, with Anderson acceleration for each.

Acceleration makes up for a Hessian that is out of date. Its combination of iterates serves only as the anchor
of the next quadratic model, so iterates keep their exact zeros and their bounds.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.anderson import CURRENT, FIRST_DIFFERENCE, PREVIOUS, HistoryLayout, accelerate
from riata._numerics.jit import leaf_kernel
from riata.solvers.smooth.warm_starts import WarmStarts

FORCING = 0.03  # a model is solved to this share of the residual that it starts from
RESTART = 0.7  # older iterates are forgotten when a step leaves more than this share of the residual
FIRST_CEILING = 3  # times the largest residual after the first step
CEILING_DECAY = 0.8  # at each step: a residual may rise for a while, but not for long
DEPTH = 4  # differences that are remembered
PARTS = 3
POINT, GRADIENT, RESIDUAL = range(PARTS)  # of an iterate


class _LiveModels(NamedTuple):
    """The quadratic model of each lam that is still live. They are kept at the front."""

    rows: Array  # its place in the batch
    lams: Array
    anchors: Array
    gradients: Array
    tols: Array


class _BatchProgress(NamedTuple):
    """An entry or a row for each lam of the batch."""

    targets: Array
    kkt: Array  # of its last iterate
    ceilings: Array
    history: Array  # of Anderson acceleration, by slot and part
    flat_history: Array  # the same memory
    curvatures: Array
    solved: Array
    solutions: Array
    gradients: Array  # at the solutions


class NewtonBatch:
    """Each of the `guesses` is replaced by its solution when that is found.

    A lam is live until it is solved, or its residual fails to stay under a falling ceiling.
    """

    def __init__(self, guesses: WarmStarts, targets: Array, norms: Array, unit: float) -> None:
        count = len(targets)
        self.norms = norms
        self.unit = unit
        self.steps = 0
        self.n_live = count
        self._live = _LiveModels(
            rows=np.arange(count),
            lams=np.array(guesses.lams),
            anchors=np.array(guesses.coefs),
            gradients=np.array(guesses.gradients),
            tols=targets * (unit / 2),
        )
        history = np.empty((count, FIRST_DIFFERENCE + DEPTH, PARTS, len(norms)))
        self._progress = _BatchProgress(
            targets=np.array(targets),
            kkt=np.ones(count),
            ceilings=np.ones(count),
            history=history,
            flat_history=history.reshape(count, -1),
            curvatures=np.zeros((count, DEPTH)),
            solved=np.zeros(count, bool),
            solutions=guesses.coefs,
            gradients=guesses.gradients,
        )

    @property
    def lams(self) -> Array:
        """The live ones."""
        return self._live.lams[: self.n_live]

    @property
    def solved(self) -> Array:
        return self._progress.solved

    def models(self, start: Array | None) -> tuple[Array, Array, Array, Array | None, Array]:
        """The arguments of `Subproblem.solve` for the live lams."""
        live = self._live
        rows = slice(self.n_live)
        return live.lams[rows], live.anchors[rows], live.gradients[rows], start, live.tols[rows]

    def advance(self, coefs: Array, gradients: Array, residuals: Array, kkt: Array) -> tuple[float, float]:
        """Take in an iterate for each live lam; those that stay live move to the front of `coefs`.

        Returns the mean fall of their log residuals in this step, and the total fall that is still needed.
        """
        self.n_live, fall, needed = _advance(
            self._live, self._progress, self.norms, self.unit, self.steps, coefs, gradients, residuals, kkt
        )
        self.steps += 1
        return fall, needed


@leaf_kernel
def _advance(
    live: _LiveModels,
    progress: _BatchProgress,
    norms: Array,
    unit: float,
    step: int,
    coefs: Array,
    gradients: Array,
    residuals: Array,
    kkt: Array,
) -> tuple[int, float, float]:
    m = len(norms)
    layout = HistoryLayout(DEPTH, PARTS * m, 0, PARTS * m, test=POINT * m, residual=RESIDUAL * m, size=m)
    worst = 0.0
    for i in range(len(kkt)):
        worst = max(worst, kkt[i])
    n_live = 0
    fall = 0.0
    needed = 0.0
    for i in range(len(kkt)):
        row = live.rows[i]
        target = progress.targets[row]
        if kkt[i] <= target:
            progress.solved[row] = True
            for j in range(m):
                progress.solutions[row, j] = coefs[i, j]
                progress.gradients[row, j] = gradients[i, j]
            continue
        ceiling = CEILING_DECAY * progress.ceilings[row] if step else min(FIRST_CEILING * worst, 1.0)
        if not kkt[i] < ceiling:
            continue

        history = progress.history[row]
        for j in range(m):
            coef = coefs[i, j]
            residual = residuals[i, j] * norms[j]
            history[CURRENT, POINT, j] = coef
            history[CURRENT, GRADIENT, j] = gradients[i, j]
            history[CURRENT, RESIDUAL, j] = residual
            if step and np.sign(coef) != np.sign(history[PREVIOUS, POINT, j]):  # leave out the jump at a kink
                change = gradients[i, j] - history[PREVIOUS, GRADIENT, j]
                history[PREVIOUS, RESIDUAL, j] = residual - change / unit
        steady = kkt[i] <= RESTART * progress.kkt[row]
        accelerate(progress.flat_history[row], progress.curvatures[row], layout, step, steady)

        for j in range(m):
            coefs[n_live, j] = coefs[i, j]
            live.anchors[n_live, j] = history[CURRENT, POINT, j]
            live.gradients[n_live, j] = history[CURRENT, GRADIENT, j]
        live.rows[n_live] = row
        live.lams[n_live] = live.lams[i]
        live.tols[n_live] = unit * max(target / 2, FORCING * kkt[i])
        n_live += 1
        fall += np.log(progress.kkt[row] / kkt[i])
        needed += np.log(kkt[i] / target)
        progress.kkt[row] = kkt[i]
        progress.ceilings[row] = ceiling
    return n_live, fall / max(n_live, 1), needed
