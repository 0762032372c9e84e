"""Least-squares paths on few columns, where the Gram matrix G holds all that is needed of X.

From the null model b0, with gradient g0, the gradient at any b is g0 + G (b - b0). So nothing is screened,
and one call of the active-set method solves every lam. Centred columns leave the intercept where it is.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.penalty_table import TabulatedPenalty
from riata._numerics.threads import own_threads
from riata.certificate.separable import penalty_table, residuals
from riata.losses.gaussian import Gaussian
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.active_set import DAMPING
from riata.solvers.smooth.active_set_kernels import ActiveSetOptions, empty_state, minimise_each
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.subproblem import EXACT
from riata.solvers.smooth.warm_starts import compressed

MAX_COLUMNS = 100  # on which screening never pays
MAX_LAMS = 10_000  # that one call solves, with no chance of Ctrl-C


def has_few_columns(problem: Problem, lams: Array, settings: Settings) -> bool:
    loss = problem.loss
    if problem.size > MAX_COLUMNS or len(lams) > MAX_LAMS or settings.max_iter:
        return False
    if (
        not isinstance(loss, Gaussian)
        or loss.outputs
        or problem.blocks.has_groups
        or problem.blocks.has_folded
    ):
        return False
    centred = not (problem.intercept and problem.design.sums(loss.row_weights).any())
    return centred and problem.null_is_known


def gram_path(problem: Problem, lams: Array, settings: Settings) -> Solutions | None:
    """The path, or None if it misses the tolerance."""
    null = problem.null
    p = problem.size
    every = np.arange(p)
    with own_threads(problem.design.threaded):
        gram = np.ascontiguousarray(problem.design.gram(problem.loss.row_weights, every, np.zeros(p)))
    top = entry_lam(problem)
    plan = schedule(problem, lams, settings.tol, top, top)
    table = penalty_table(problem)
    coefs = np.empty((len(plan.lams), p))
    gradients = np.empty(coefs.shape)
    coefs[:] = null.coef
    gradients[:] = null.gradient
    minimise_each(
        gram,
        TabulatedPenalty(table),
        empty_state(every, p),
        ActiveSetOptions(DAMPING, EXACT, chained=True, backwards=False),
        np.array(plan.lams),
        plan.targets * (null.unit / 2),
        coefs,
        gradients,
    )
    coefs = coefs[plan.asked]
    gradients = null.gradient + (coefs - null.coef) @ gram
    kkt = residuals(table, problem.blocks, null, lams, coefs, gradients)[1]
    if problem.intercept:
        kkt = np.maximum(kkt, abs(problem.loss.gradient(null.eta).sum()) / null.unit)
    if not (kkt <= plan.targets[plan.asked]).all():
        return None
    settings.advance(len(lams))
    return Solutions(lams, compressed([(every, coefs)], p), np.full(len(lams), null.intercept), kkt)
