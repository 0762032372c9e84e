"""A cvxpy problem compiled once, and equilibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Expression, Sparse
from riata._numerics.cones.form import Answer, Form, assembled
from riata._numerics.cones.polish import DAMPING, FIRM, polish
from riata._numerics.cones.scaling import equilibrated, natural_sizes, rebalanced, scaled
from riata._numerics.cones.solvers import ATTEMPTS

EXACT = 1e-11  # an answer with a smaller error needs no second attempt


class Program:
    """Minimise a weighted sum of `objectives` subject to `constraints`, for any weights >= 0.

    Args:
        objectives: Convex cvxpy expressions.
        constraints: cvxpy constraints.
        scales: The usual size of each entry of some vector variables. That of every other variable, and of
            each row, is worked out from these, so that the solver sees the same numbers in any units.
        cost: The usual size of a change in the objective.
    """

    def __init__(
        self, objectives: Sequence[Expression], constraints: list[Any], scales: Mapping[Any, Any], cost: float
    ) -> None:
        import cvxpy as cp

        weights = [cp.Parameter(nonneg=True) for _ in objectives]
        total = sum(weight * part for weight, part in zip(weights, objectives, strict=True))
        # Each scaled variable must be in the problem, even if nothing depends on it.
        problem = cp.Problem(cp.Minimize(total + sum(0 * cp.sum(v) for v in scales)), constraints)
        # The caller's own Parameters need not be DPP, so their values are compiled in.
        ours = {weight.id for weight in weights}
        given = any(each.id not in ours for each in problem.parameters())
        parts = []
        for chosen in weights:
            for weight in weights:
                weight.value = float(weight is chosen)
            data, self._chain, self._inverse = problem.get_problem_data(
                cp.CLARABEL, ignore_dpp=given, solver_opts={}
            )
            parts.append((data.get("P", sp.csc_array((len(data["c"]),) * 2)), data["c"]))

        first = data["param_prob"].var_id_to_col
        self._places = {v.name(): slice(first[v.id], first[v.id] + v.size) for v in scales}
        known = np.zeros(len(data["c"]))
        for variable, scale in scales.items():
            known[self._places[variable.name()]] = scale
        A = sp.csc_array(data["A"], copy=True)
        A.eliminate_zeros()
        self._scale, self._row_size = scale, rows = natural_sizes(A, data["b"], data["dims"], known)
        self._cost, A = cost, scaled(A, 1 / rows, scale)
        # Each objective's quadratic part as entries, so that a weighted sum of them is assembled at once.
        self._quadratic = [scaled(sp.csc_array(P), scale, scale / cost).tocoo() for P, _ in parts]
        self._linear = np.array([scale * q / cost for _, q in parts])
        self._form = Form(None, known, A, data["b"] / self._row_size, data["dims"])

    def form(self, weights: Sequence[float], **costs: tuple[Sparse, Array]) -> Form:
        """The problem at those weights, plus v'Hv / 2 + g'v for each `costs[v] = (H, g)`."""
        pieces = [(weight * P.data, P.row, P.col) for weight, P in zip(weights, self._quadratic, strict=True)]
        q = np.asarray(weights) @ self._linear
        for name, (hessian, slope) in costs.items():
            place, entries = self._places[name], hessian.tocoo()
            rows, columns = entries.row + place.start, entries.col + place.start
            pieces.append(
                (entries.data * self._scale[rows] * self._scale[columns] / self._cost, rows, columns)
            )
            q[place] += slope * self._scale[place] / self._cost
        return replace(self._form, P=assembled(pieces, len(q)), q=q)

    def value(self, answer: Answer, name: str) -> Array:
        place = self._places[name]
        return answer.x[place] * self._scale[place]

    def unpacked(self, answer: Answer) -> Any:
        """cvxpy's own solution: `primal_vars` and `dual_vars`, by the id of each variable and constraint."""
        x, z = answer.x * self._scale, answer.z * self._cost / self._row_size
        return self._chain.invert(as_clarabel_result(x, z), self._inverse)


def as_clarabel_result(x: Array, z: Array) -> Any:
    """What cvxpy reads of Clarabel's result."""
    return SimpleNamespace(status="Solved", x=x, z=z, obj_val=0.0, solve_time=0.0, iterations=0)


def magnified(form: Form, times: float) -> Form:
    """The same problem with its objective, and so its multipliers, that many times larger."""
    return replace(form, P=times * form.P, q=times * form.q)


def answers(form: Form, solver: str = "clarabel", max_iter: int | None = None) -> Iterator[Answer]:
    """A polished answer from each attempt in turn. With `max_iter` there is one attempt, so limited."""
    form, scaling = rebalanced(form)
    doubted = False  # whether a verdict has been put to the test
    for attempt in ATTEMPTS[solver][: 1 if max_iter else None]:
        answer = attempt(form, max_iter)
        if not answer.verdict:
            yield scaling.undo(polish(form, answer, min(max_iter or 25, 25)))
        elif not (doubted or max_iter) and (found := in_other_units(form, answer.verdict)):
            yield scaling.undo(found)
            return
        else:
            yield answer
        doubted |= bool(answer.verdict)


def in_other_units(form: Form, verdict: str | None) -> Answer | None:
    """A solution that refutes a solver's verdict. One that lies far from 0 looks to it like none at all."""
    for resized, scaling, cost in equilibrated(form):
        for attempt in ATTEMPTS["clarabel"][:2]:
            if (answer := attempt(resized, None)).verdict:
                break
            if _refutes(resized, answer := polish(resized, answer), verdict):
                answer = scaling.undo(answer)
                return replace(answer, z=cost * answer.z)
    return None


def _refutes(form: Form, answer: Answer, verdict: str | None) -> bool:
    """Each condition in doubt is judged by the size of its own terms, so that no unit hides a conflict."""
    x, s, z, A = answer.x, answer.s, answer.z, form.A
    primal = abs(A @ x + s - form.b) - 1e-7 * (abs(A) @ abs(x) + abs(form.b))
    dual = abs(form.P @ x + form.q + A.T @ z)
    dual -= 1e-7 * (abs(form.P) @ abs(x) + abs(form.q) + abs(A.T) @ abs(z))
    errors = {"infeasible": primal, "unbounded": dual, None: np.r_[primal, dual]}[verdict]
    return bool(answer.error <= 1e-8 and (errors <= 1e-13).all())


def follow(form: Form, near: Answer, steps: int = 8, damping: float = DAMPING) -> Answer:
    """Newton's method alone, from the answer to a similar problem. It may well fail: see the `error`."""
    form, scaling = rebalanced(form)
    return scaling.undo(polish(form, scaling.apply(near), steps, damping))


def solve_far(form: Form, size: float) -> Answer:
    """For a solution that is `size` from 0: find it roughly in that unit, and then the rest from there."""
    rough = solve(replace(form, q=form.q / size, b=form.b / size))
    if rough.verdict:
        return rough
    x = size * rough.x
    near = Answer(0 * x, size * rough.s, size * rough.z)
    rest = solve(replace(form, q=form.q + form.P @ x, b=form.b - form.A @ x), near=near)
    return min(
        replace(rest, x=x + rest.x),
        replace(near, x=x, error=size * max(rough.error, EPS)),
        key=lambda a: a.error,
    )


def solve(form: Form, solver: str = "clarabel", near: Answer | None = None, exact: float = EXACT) -> Answer:
    """The first answer with an error of at most `exact`, or else the best."""
    if near is not None and (answer := follow(form, near)).error <= exact:
        return answer
    found = []
    for answer in answers(form, solver):
        found.append(answer)
        if answer.error <= exact or sum(other.verdict is not None for other in found) > 1:
            return answer
    best = min(found, key=lambda answer: answer.error)
    return (
        best if best.verdict else min(best, follow(form, best, damping=FIRM), key=lambda answer: answer.error)
    )
