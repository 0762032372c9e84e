"""The least lam at which every norm that lam multiplies is zero.

With x* the null model, x the solution at a lam below lam_max, R what lam multiplies and g the gradient of the
rest, optimality of the two gives  lam_max >= lam + (g(x) - g(x*))'(x - x*) / R(x).  Raising lam to that bound
is Newton's method. Solves near lam_max are slow, so one cone program first says where to begin.
"""

from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.cones.form import Form
from riata._numerics.cones.solvers import ATTEMPTS
from riata.solvers.base import Settings
from riata.solvers.conic.norms.newton import MAX_STEPS, NormIterate, NormNewton

BINDING = 1e12  # a weight that holds any norm at zero
SEARCH_TOL = 1e-9  # of each solve
NO_CHANGE = 1e-10  # a norm that counts as zero
ABOVE = 1e-7  # lam_max is raised by this share, so that ties are exact there
NEARLY = 0.9999  # of the first upper bound: where the search begins
MAX_ROUNDS = 60


def least_lam(newton: NormNewton) -> tuple[float, NormIterate] | None:
    """lam_max and the solution there; None if a solve fails."""
    norms = newton.norms
    rate = norms.weights[1]
    varies = rate > 0
    only_fixed = ~varies[norms.group_of]

    def solved(lam: float, start: NormIterate) -> NormIterate:
        return newton.solve(lam, start, SEARCH_TOL, MAX_STEPS)

    def enough_for(null: NormIterate) -> float:
        """A lam whose balls hold the duals of a null model, and so is not below lam_max."""
        return float(np.max((norms.lengths(null.duals) - norms.weights[0])[varies] / rate[varies]))

    def gradient(at: NormIterate) -> Array:
        return newton.gradient(newton.eta(at.x)) + newton.adjoint @ (at.duals * only_fixed)

    null = now = solved(BINDING / rate[varies].min(), newton.start())
    null_gradient = gradient(null)
    low = 0.0
    high = enough_for(null)
    for count in range(MAX_ROUNDS):
        if not now.error <= Settings.tol:
            return None
        if high * rate.max() <= NO_CHANGE:
            return 0.0, null
        if count == 1 and not low:
            low, duals = _steepest_descent(newton, null, high)
            now = NormIterate(null.x, duals)
        elif high <= low * (1 + 2 * ABOVE):
            return high * (1 + ABOVE), null
        # The null model's duals are often the only ones, and then `high` is lam_max.
        lam = low * (1 + ABOVE) if low else high * (0.5 if count else NEARLY)
        now = solved(lam, now)
        lengths = norms.lengths(newton.operator @ now.x) * varies
        if lengths.max() <= NO_CHANGE:
            high = min(lam, enough_for(now))
            null = NormIterate(null.x, now.duals)
        else:
            low = lam + max(float((gradient(now) - null_gradient) @ (now.x - null.x) / (rate @ lengths)), 0.0)
    return None


def _steepest_descent(newton: NormNewton, null: NormIterate, high: float) -> tuple[float, Array]:
    """A lower bound on lam_max, with duals to match, from the rest's steepest descent d with R(d) <= 1.

    The unknowns are d, and a t_g >= ||D_g d|| for each norm that is zero in the null model.
    """
    norms = newton.norms
    is_zero = norms.lengths(newton.operator @ null.x) <= NO_CHANGE
    rows = is_zero[norms.group_of]
    fixed, rate = norms.weights[:, is_zero]
    slope = -(newton.adjoint @ (null.duals * rows))  # of the rest, by stationarity
    sizes = 1 + np.bincount(norms.group_of)[is_zero]
    heads = 1 + np.cumsum(sizes) - sizes
    tails = np.setdiff1d(np.arange(1, 1 + sizes.sum()), heads)
    total = rate.sum() * high  # so that each t_g and each dual is of size about 1
    blocks = [[None, high * rate[None]], [None, -sp.eye_array(len(rate))], [-newton.operator[rows], None]]
    A = sp.block_array(blocks, format="csr")[np.argsort(np.r_[0, heads, tails])].tocsc()
    cones = SimpleNamespace(zero=0, nonneg=1, soc=sizes.tolist(), psd=[], exp=0, p3d=[], pnd=[])
    b = total * (np.arange(A.shape[0]) == 0)
    found = ATTEMPTS["clarabel"][0](
        Form(sp.csc_array((A.shape[1],) * 2), np.r_[slope, fixed], A, b, cones), None
    )
    d = found.x[: len(slope)]
    lengths = norms.lengths(newton.operator @ d)[is_zero]
    with np.errstate(all="ignore"):
        low = float(-(slope @ d + fixed @ lengths) / (rate @ lengths))
    if found.verdict or not 0 < low < high:
        return 0.0, null.duals
    duals = null.duals.copy()
    duals[rows] = -found.z[tails]
    return low, duals
