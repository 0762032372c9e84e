"""The four KKT conditions in words, in the symbols of the kind of model, each with its evidence."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.certificate import Certificate, certifier_for
from riata.certificate.base import KKTRows, Limit
from riata.certificate.general import GeneralCertifier
from riata.certificate.kinks import Kinks
from riata.certificate.piecewise import PiecewiseCertifier
from riata.losses.hinge import Hinge
from riata.penalties.custom import Constraints
from riata.penalties.elastic_net import WeightedL1
from riata.problem import Problem
from riata.problem.custom_loss import with_one_kink_a_row


class Condition(NamedTuple):
    """One of the four KKT conditions."""

    name: str
    statement: str
    evidence: str
    holds: bool


class Clause(NamedTuple):
    """What the penalty, the loss or the constraints add to a condition."""

    statement: str
    evidence: str
    violations: int


class Wording(NamedTuple):
    """How the conditions read for one kind of row of the table."""

    stationarity: str
    dual_feasibility: str
    slackness: str
    coef: str  # the size of what the column `coef` holds
    gradient: str  # and of what `gradient` holds


WORDING = {
    "coefficient": Wording(
        "g_j + t s = 0 for each coefficient, with {gradient}, threshold t and s a subgradient of |b_j|",
        "|s| <= 1, so |g_j| <= t",
        "b_j is non-zero only where g_j opposes it with |g_j| = t",
        "|b_j|",
        "|g_j|",
    ),
    "group": Wording(
        "the vector g_g + t s is 0 for each group, with {gradient}, threshold t and s a subgradient of"
        " ||b_g||. The table holds their norms, so there gradient = threshold * subgradient",
        "||s|| <= 1, so ||g_g|| <= t",
        "b_g is non-zero only where g_g points against it with ||g_g|| = t",
        "||b_g||",
        "||g_g||",
    ),
    "edge": Wording(
        "u_e = t s for each edge, with threshold t and s a subgradient of the fit's difference |(Db)_e|."
        " The dual u balances the {gradient}: g + D'u = 0. The table's gradient is -u",
        "|s| <= 1, so |u_e| <= t",
        "(Db)_e is non-zero only where u_e has its sign and |u_e| = t",
        "|(Db)_e|",
        "|u_e|",
    ),
}


def blamed_rows(rows: KKTRows, certificate: Certificate) -> Array:
    """The rows to blame, if the certificate fails."""
    return ~(rows.violation <= certificate.tol) & (not certificate.ok)


def kkt_conditions(
    problem: Problem, certificate: Certificate, rows: KKTRows, limits: list[Limit]
) -> list[Condition]:
    """Stationarity, primal feasibility, dual feasibility and complementary slackness."""
    wrong = blamed_rows(rows, certificate)
    infeasible = any(limit.violated for limit in limits)
    has_kinks = isinstance(certifier_for(problem), PiecewiseCertifier)

    pairs = []  # the clauses of dual feasibility and of slackness
    if has_kinks:
        pairs.append(_loss_clauses(problem, certificate))
    if rows.threshold.any() or not has_kinks or (limits and problem.blocks.bounded.any()):
        pairs.append(_penalty_clauses(rows, wrong, constrained=bool(limits)))
    dual = [pair[0] for pair in pairs]
    slackness = [pair[1] for pair in pairs]
    if limits:
        slackness.append(_limits_clause(limits, certificate))

    evidence = f"the largest scaled violation is {certificate.kkt:.1e}, against tol = {certificate.tol:g}"
    if wrong.any():
        evidence += f", worst at {rows.name[int(np.argmax(rows.violation))]}"
    elif problem.intercept and not (certificate.ok or infeasible or slackness[0].violations):
        evidence += "; no row is to blame, so look to the intercept, whose gradient must be 0"
    stationarity = _stationarity(problem, certificate.point.lam, rows, has_kinks)
    return [
        Condition("stationarity", stationarity, evidence, certificate.ok),
        Condition(
            "primal feasibility",
            "each bound and constraint has slack >= 0",
            f"the least slack is {min(limit.slack for limit in limits):.3g}" if limits else "there are none",
            not infeasible,
        ),
        _joined("dual feasibility", dual),
        _joined("complementary slackness", slackness),
    ]


def _joined(name: str, clauses: list[Clause]) -> Condition:
    violations = sum(clause.violations for clause in clauses)
    statement = "; ".join(clause.statement for clause in clauses)
    evidence = "; ".join(clause.evidence for clause in clauses)
    return Condition(name, statement, f"{evidence}; {violations} violate it", not violations)


def _stationarity(problem: Problem, lam: float, rows: KKTRows, has_kinks: bool) -> str:
    gradient = "gradient g"
    if has_kinks:
        loss = "-mean a_i x_ij"
        if isinstance(problem.loss, Hinge):  # at lam = 0, a_i is the multiplier of a hard margin
            loss = "-mean a_i s_i x_ij" if lam else "-sum a_i s_i x_ij"
        gradient = f"gradient g_j = {loss} plus that of any quadratic penalty"
        if not rows.threshold.any():
            return f"g_j = 0 for each coefficient, with {gradient}"
    elif isinstance(certifier_for(problem), GeneralCertifier):
        if any(isinstance(term, Constraints) for term in problem.terms):
            gradient += " (of the loss, plus each constraint times its multiplier)"
        if not all(isinstance(term, Constraints | WeightedL1) for term in problem.terms):
            return (
                f"g_j + t s = 0 for each coefficient, with {gradient} and t s the entry, of size t,"
                " of a subgradient of the whole penalty"
            )
    return WORDING[rows.kind].stationarity.format(gradient=gradient)


def _penalty_clauses(rows: KKTRows, wrong: Array, constrained: bool) -> tuple[Clause, Clause]:
    """A row with neither a threshold nor a constraint has no dual variable, so only stationarity binds it."""
    words = WORDING[rows.kind]
    active = rows.coef != 0
    has_threshold = rows.threshold > 0
    size = abs(rows.gradient)
    beyond = wrong & (size > rows.threshold) & (has_threshold | (constrained & ~active))
    at_zero = ~active & has_threshold
    nearest = np.max(size[at_zero] / rows.threshold[at_zero], initial=0.0)
    product = np.abs(rows.coef * (rows.threshold - size))[has_threshold].max(initial=0.0)
    dual = Clause(
        words.dual_feasibility + (" unless a bound takes up the rest" if constrained else ""),
        f"among the {at_zero.sum()} at zero, the largest {words.gradient} / t is {nearest:.4g}",
        int(beyond.sum()),
    )
    slackness = Clause(
        words.slackness,
        f"{active.sum()} non-zero, the largest {words.coef} (t - {words.gradient}) is {product:.1e}",
        int(np.sum(wrong & active & has_threshold)),
    )
    return dual, slackness


def _loss_clauses(problem: Problem, certificate: Certificate) -> tuple[Clause, Clause]:
    """A hinge or quantile loss has a multiplier a_i for each row of X, free only on the row's kink."""
    kinks = Kinks(with_one_kink_a_row(problem) or problem).at(certificate.point)
    loss = kinks.loss
    u = kinks.witness
    tol = certificate.tol
    if isinstance(loss, Hinge):
        multipliers = -loss.y * u / (1.0 if kinks.hard else loss.row_weights)
        sides = loss.y * kinks.excess
        limits = "a_i >= 0" if kinks.hard else "0 <= a_i <= 1"
        rule = "a_i = 0 beyond the margin, where s_i eta_i > 1" + ("" if kinks.hard else ", and 1 inside it")
        places = ("beyond the margin", "inside it")
    else:
        multipliers = -u / loss.row_weights
        sides = -kinks.excess
        below, above = loss.row_slopes()
        limits = f"{-np.max(above):g} <= a_i <= {-np.min(below):g}"
        rule = f"a_i = {-np.min(below):g} where y_i > eta_i, and {-np.max(above):g} where y_i < eta_i"
        places = ("above the fit", "below it")
    wrong = ~(kinks.residuals(u).rows <= tol) & (not certificate.ok)
    outside = wrong & ((u < kinks.lower) | (u > kinks.upper))
    dual = Clause(
        f"each row of X has a multiplier {limits}",
        f"the multipliers run from {multipliers.min() + 0.0:.4g} to {multipliers.max() + 0.0:.4g}",
        int(outside.sum()),
    )
    counts = f"{np.sum(sides > tol)} rows are {places[0]}, {np.sum(abs(sides) <= tol)} on it"
    return dual, Clause(rule, f"{counts} and {np.sum(sides < -tol)} {places[1]}", int(wrong.sum()))


def _limits_clause(limits: list[Limit], certificate: Certificate) -> Clause:
    """Each product is a part of the duality gap, so it is judged against the objective."""
    products = np.abs([limit.slack * limit.multiplier for limit in limits])
    violations = 0
    if not certificate.ok:
        allowed = certificate.tol * abs(certificate.problem.objective(certificate.point))
        broken = np.array([limit.violated for limit in limits])
        violations = int(np.sum(products > np.where(broken, 0.0, allowed)))
    return Clause(
        "multiplier * slack = 0", f"the largest multiplier * slack is {products.max():.1e}", violations
    )
