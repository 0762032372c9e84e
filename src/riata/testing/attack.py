"""A search for a point that passes `certify`, and yet is infeasible or clearly worse than the best known."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array
from riata._common.errors import InfeasibleError, UnboundedError
from riata.certificate.base import MAX_SUBOPTIMALITY
from riata.problem.solutions import Solutions
from riata.solvers import dispatch
from riata.solvers.base import Settings
from riata.testing import cases
from riata.testing.recipes import Example
from riata.testing.strategies import choices

FRACTIONS = (0.3, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10)  # of lam_max
LENGTHS = 10.0 ** np.arange(-4, -10, -1.5)  # of a step in the linear predictor: about what `tol` lets through
MAX_VIOLATION = 1e-5  # of a constraint, beside the size of the coefficients


class TrialPoint(NamedTuple):
    origin: str
    coef: Array
    intercept: Array


def hostile_choices(*names: Any, **limits: Any) -> dict[str, Sequence[Any]]:
    """As `choices`, with the designs and the tiny lams on which a small residual says least."""
    fields = choices(*names, harsh=True, **limits)
    designs = ["plain", "dependent", *cases.HARSH_DESIGNS, *cases.EXTREME_DESIGNS, *cases.EXTREME_DESIGNS]
    return fields | {"design": designs, "fraction": FRACTIONS}


def wrongly_certified(model: Example, seed: int = 0) -> str | None:
    """What is wrong with a point that the certificate of this convex model passes, if one is found."""
    problem = model.declaration.problem
    lam = model.lam
    fitted, certified = _solved(model, lam, "auto")
    solved = [fitted]
    for other_lam, solver in (
        (lam, "clarabel"),
        (1.5 * lam, "auto"),
        (100 * lam, "auto"),
        (lam / 100, "auto"),
    ):
        with suppress(UnboundedError, InfeasibleError):
            solved.append(_solved(model, other_lam, solver)[0])
    candidates = [*solved, *_perturbed(model, fitted, np.random.default_rng(seed))]

    with np.errstate(all="ignore"):
        points = [model.declaration.from_caller(each.coef, each.intercept, lam) for each in candidates]
        values = np.array([problem.objective(point) for point in points])
    violations = np.array([_violation(model, each.coef) for each in candidates])
    best = np.nanmin(values, where=violations <= 1e-12, initial=np.inf)
    # The margin allows for what breaking a constraint by a hair gains, and for rounding in the objective.
    allowed = best + 2 * MAX_SUBOPTIMALITY * (best - problem.loss.saturated()) + _rounding(model, fitted)
    for candidate, value, violation in zip(candidates, values, violations, strict=True):
        if value <= allowed and violation <= MAX_VIOLATION:
            continue
        if (candidate is fitted and certified) or model.certify(candidate.coef, candidate.intercept, lam).ok:
            if violation > MAX_VIOLATION:
                return f"{candidate.origin} passes, but breaks a constraint by {violation:.1e} of its size"
            return f"{candidate.origin} passes with the objective {value:.9g}, but {best:.9g} is possible"
    return None


def _solved(model: Example, lam: float, solver: str) -> tuple[TrialPoint, bool]:
    """A fit and whether it is certified, with no warning if it is not."""
    problem = model.declaration.problem
    settings = Settings()
    solution: Solutions = dispatch.solve(problem, dispatch.choose(problem, solver), np.array([lam]), settings)
    coefs, intercepts = model.declaration.to_caller(solution)
    coef = sp.csr_array(coefs).toarray().reshape(model.declaration.shape)
    origin = f"the fit by {solver} at lam={lam:.6g}"
    return TrialPoint(origin, coef, np.asarray(intercepts[0])), bool(solution.kkt[0] <= settings.tol)


def _perturbed(model: Example, fit: TrialPoint, rng: np.random.Generator) -> Iterator[TrialPoint]:
    """Moves that hardly change the linear predictor, and so hardly change the gradient."""
    coef = fit.coef
    intercept = fit.intercept
    yield TrialPoint("zero", 0 * coef, intercept)
    yield TrialPoint("the fit, halved", coef / 2, intercept)
    yield TrialPoint("the fit, doubled", 2 * coef, intercept)
    yield TrialPoint("the fit, negated", -coef, intercept)
    X = model.X.toarray() if sp.issparse(model.X) else model.X
    if model.recipe.penalty not in (*cases.PENALTIES, "orthonormal-group"):  # coefficients are not X's
        for length in LENGTHS:
            noise = length * abs(coef).max() * rng.standard_normal(coef.shape) * (coef != 0)
            yield TrialPoint(f"the fit, with noise of {length:.0e}", coef + noise, intercept)
        return
    centre = X.mean(axis=0) * model.declaration.problem.intercept
    norms = np.sqrt(np.mean((X - centre) ** 2, axis=0))
    norms[norms == 0] = 1.0
    weakest = np.linalg.svd((X - centre) / norms)[2][-1] / norms
    smallest = np.eye(len(norms))[np.argmin(norms)]
    directions = {"the weakest direction": weakest, "the smallest column": smallest}
    directions["a random direction"] = rng.standard_normal(len(norms)) / norms
    for name, direction in directions.items():
        by_output = np.multiply.outer(direction, rng.choice([-1.0, 1.0], coef.shape[1:]))
        effect = max(
            np.sqrt(np.mean(((X - centre) @ direction) ** 2)), 1e-6 * np.linalg.norm(norms * direction)
        )
        steps = {f"moved by {length:.0e}": by_output * length / effect for length in LENGTHS}
        scaled = direction * norms / np.linalg.norm(direction * norms)
        steps["with no part"] = -np.multiply.outer(scaled / norms, (scaled * norms) @ coef)
        for how, step in steps.items():
            yield TrialPoint(f"the fit, {how} along {name}", coef + step, intercept - centre @ step)


def _violation(model: Example, coef: Array) -> float:
    """By how much the options of the recipe are broken, as a share of the coefficients or of the box."""
    if model.recipe.penalty in ("isotonic", "distribution"):
        return _violation_in_cvxpy(model, coef)
    if model.recipe.penalty not in cases.PENALTIES:
        return 0.0
    option = cases.OPTIONS[model.recipe.option]
    problem = model.declaration.problem
    size = max(abs(coef).max(), 1 / np.max(problem.norms / getattr(model.declaration, "scale", 1.0)))
    if "bounds" in option:
        lower, upper = option["bounds"]
        size = size if upper is None else min(size, upper - lower)
        return float(abs(coef - np.clip(coef, lower, upper)).max() / size)
    rules = option["constraints"](cp.Constant(coef)) if "constraints" in option else []
    return max((float(np.max(rule.violation())) / size for rule in rules), default=0.0)


def _violation_in_cvxpy(model: Example, coef: Array) -> float:
    problem = model.problem(model.lam)
    problem.var_dict["coef"].value = coef
    return max(float(np.max(rule.violation())) for rule in problem.constraints) / (abs(coef).max() or 1.0)


def _rounding(model: Example, fit: TrialPoint) -> float:
    """How much the objective moves when the predictor is changed in its last few digits."""
    problem = model.declaration.problem
    point = model.declaration.from_caller(fit.coef, fit.intercept, model.lam)
    eta = problem.eta(point.coef, point.intercept)
    size = problem.flat_norms @ abs(point.coef) + abs(fit.intercept).max() + abs(eta).max()
    noise = 1e3 * EPS * size * np.random.default_rng(0).standard_normal((4, *eta.shape))
    value = float(problem.loss.value(eta))
    rise = max(abs(float(problem.loss.value(eta + each)) - value) for each in noise)
    return rise + 1e3 * EPS * (abs(value) + abs(problem.loss.saturated()))
