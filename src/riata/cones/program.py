"""A cvxpy problem compiled once, and equilibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Expression, Sparse
from riata.cones.form import Answer, Form, assembled
from riata.cones.polish import DAMPING, FIRM, polish
from riata.cones.scaling import natural_sizes, rebalanced, scaled
from riata.cones.solvers import ATTEMPTS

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
        self._given = [(each, _values(each)) for each in problem.parameters() if each.id not in ours]
        parts = []
        for chosen in weights:
            for weight in weights:
                weight.value = float(weight is chosen)
            data, self._chain, self._inverse = problem.get_problem_data(
                cp.CLARABEL, ignore_dpp=bool(self._given), solver_opts={}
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

    @property
    def outdated(self) -> bool:
        """Whether one of the caller's Parameters has changed since."""
        return any((_values(parameter) != values).nnz for parameter, values in self._given)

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
        result = SimpleNamespace(status="Solved", x=x, z=z, obj_val=0.0, solve_time=0.0, iterations=0)
        return self._chain.invert(result, self._inverse)


def _values(parameter: Any) -> Sparse:
    value = parameter.value
    return sp.csr_array(value if sp.issparse(value) else np.reshape(value, (1, -1)), copy=True)


def answers(form: Form, solver: str = "clarabel", max_iter: int | None = None) -> Iterator[Answer]:
    """A polished answer from each attempt in turn. With `max_iter` there is one attempt, so limited."""
    form, scaling = rebalanced(form)
    for attempt in ATTEMPTS[solver][: 1 if max_iter else None]:
        answer = attempt(form, max_iter)
        yield answer if answer.verdict else scaling.undo(polish(form, answer, min(max_iter or 25, 25)))


def follow(form: Form, near: Answer, steps: int = 8, damping: float = DAMPING) -> Answer:
    """Newton's method alone, from the answer to a similar problem. It may well fail: see the `error`."""
    form, scaling = rebalanced(form)
    return scaling.undo(polish(form, scaling.apply(near), steps, damping))


def solve(form: Form, solver: str = "clarabel", near: Answer | None = None) -> Answer:
    """The first exact answer, or else the best."""
    if near is not None and (answer := follow(form, near)).error <= EXACT:
        return answer
    found = []
    for answer in answers(form, solver):
        found.append(answer)
        if answer.error <= EXACT or sum(other.verdict is not None for other in found) > 1:
            return answer
    best = min(found, key=lambda answer: answer.error)
    return (
        best if best.verdict else min(best, follow(form, best, damping=FIRM), key=lambda answer: answer.error)
    )
