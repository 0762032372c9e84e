"""A cvxpy problem compiled once, and equilibrated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from riata._common.arrays import EPS, Array, Expression, Sparse
from riata._numerics.cones.form import Answer, Form, assembled
from riata._numerics.cones.polish import DAMPING, HEAVY_DAMPING, ROUNDING, polish
from riata._numerics.cones.scaling import cone_of_rows, equilibrated, natural_sizes, rebalanced, scaled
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

        from riata._numerics.cones.cvxpy_internals import compile_problem

        weights = [cp.Parameter(nonneg=True) for _ in objectives]
        total = sum(weight * part for weight, part in zip(weights, objectives, strict=True))
        # Each scaled variable must be in the problem, even if nothing depends on it.
        problem = cp.Problem(cp.Minimize(total + sum(0 * cp.sum(v) for v in scales)), constraints)
        # The caller's own Parameters need not be DPP, so their values are compiled in.
        ours = {weight.id for weight in weights}
        given = any(each.id not in ours for each in problem.parameters())
        parts = []
        constants = []
        for chosen in weights:
            for weight in weights:
                weight.value = float(weight is chosen)
            self._compilation = compile_problem(problem, ignore_dpp=given)
            parts.append(self._compilation.form)
            constants.append(self._compilation.constant)

        form = self._compilation.form
        first = self._compilation.first_column
        self._places = {v.name(): slice(first[v.id], first[v.id] + v.size) for v in scales}
        known = np.zeros(len(form.q))
        for variable, scale in scales.items():
            known[self._places[variable.name()]] = scale
        form.A.eliminate_zeros()
        scale, self._row_size = natural_sizes(form.A, form.b, form.cones, known)
        self._scale = scale
        self._cost = cost
        self.cones = form.cones
        self.constants = np.array(constants) / cost  # what the form leaves out of each objective
        # Each objective's quadratic part as entries, so that a weighted sum of them is assembled at once.
        self._quadratic = [scaled(part.P, scale, scale / cost).tocoo() for part in parts]
        self._linear = np.array([scale * part.q / cost for part in parts])
        self._form = replace(form, A=scaled(form.A, 1 / self._row_size, scale), b=form.b / self._row_size)
        self._compilation = self._compilation._replace(form=self._form)  # so that one copy of A is kept

    def form(self, weights: Sequence[float], **costs: tuple[Sparse, Array]) -> Form:
        """The problem at those weights, plus v'Hv / 2 + g'v for each `costs[v] = (H, g)`."""
        pieces = [(weight * P.data, P.row, P.col) for weight, P in zip(weights, self._quadratic, strict=True)]
        q = np.asarray(weights) @ self._linear
        for name, (hessian, slope) in costs.items():
            place = self._places[name]
            entries = hessian.tocoo()
            rows = entries.row + place.start
            columns = entries.col + place.start
            pieces.append(
                (entries.data * self._scale[rows] * self._scale[columns] / self._cost, rows, columns)
            )
            q[place] += slope * self._scale[place] / self._cost
        return replace(self._form, P=assembled(pieces, len(q)), q=q)

    def value(self, answer: Answer, name: str) -> Array:
        place = self._places[name]
        return answer.x[place] * self._scale[place]

    def objective(self, answer: Answer, weights: Sequence[float]) -> float:
        """The weighted sum of the objectives, with the answer's own auxiliary variables."""
        x = answer.x
        curved = np.array([P.data @ (x[P.row] * x[P.col]) / 2 for P in self._quadratic])
        return self._cost * float(np.asarray(weights) @ (curved + self._linear @ x + self.constants))

    def apart_from(self, name: str, shared: str) -> tuple[Array, Array]:
        """The columns and rows that the variable `name` reaches only through `shared`, if at all."""
        entries = self._form.A.tocoo()
        cone = cone_of_rows(self._form.cones)
        count = len(self._scale)
        through = self._places[shared]
        kept = (entries.col < through.start) | (entries.col >= through.stop)
        edges = (np.ones(kept.sum()), (entries.col[kept], count + cone[entries.row[kept]]))
        part = connected_components(sp.coo_array(edges, (count + len(cone),) * 2), directed=False)[1]
        apart = ~np.isin(part, part[self._places[name]])
        return np.flatnonzero(apart[:count]), np.flatnonzero(apart[count + cone])

    def restricted(self, answer: Answer, columns: Array, rows: Array, smaller: "Program") -> Answer | None:
        """The answer in the units of a program with just those columns and rows; None if it has others."""
        if smaller._form.A.shape != (len(rows), len(columns)):
            return None
        sizes = self._row_size[rows] / smaller._row_size
        x = answer.x[columns] * self._scale[columns] / smaller._scale
        return Answer(x, answer.s[rows] * sizes, answer.z[rows] / sizes * self._cost / smaller._cost)

    def place(self, name: str) -> tuple[slice, Array]:
        """Where a named variable is in x, and the unit of each of its entries there."""
        return self._places[name], self._scale[self._places[name]]

    def rows_of(self, equality: Any) -> Array:
        """The rows of the form that hold a vector equality."""
        numbers = np.arange(len(self._row_size), dtype=float)
        rows = abs(self._compilation.solution(self._scale, numbers).dual_vars[equality.id]).astype(np.intp)
        return np.ravel(rows)

    def unpacked(self, answer: Answer) -> Any:
        """cvxpy's own solution: `primal_vars` and `dual_vars`, by the id of each variable and constraint."""
        x = answer.x * self._scale
        z = answer.z * self._cost / self._row_size
        return self._compilation.solution(x, z)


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
            continue
        refutation = None if doubted or max_iter else in_other_units(form, answer.verdict)
        if refutation:
            yield scaling.undo(refutation)
            return
        yield answer
        doubted = True


def in_other_units(form: Form, verdict: str | None) -> Answer | None:
    """A solution that refutes a solver's verdict. One that lies far from 0 looks to it like none at all."""
    for resized, scaling, cost in equilibrated(form):
        for attempt in ATTEMPTS["clarabel"][:2]:
            answer = attempt(resized, None)
            if answer.verdict:
                break
            answer = polish(resized, answer)
            if _refutes(resized, answer, verdict):
                answer = scaling.undo(answer)
                return replace(answer, z=cost * answer.z)
    return None


def _refutes(form: Form, answer: Answer, verdict: str | None) -> bool:
    """Each condition in doubt is judged by the size of its own terms, so that no unit hides a conflict."""
    x = answer.x
    s = answer.s
    z = answer.z
    A = form.A
    primal = abs(A @ x + s - form.b) - 1e-7 * (abs(A) @ abs(x) + abs(form.b))
    dual = abs(form.P @ x + form.q + A.T @ z)
    dual -= 1e-7 * (abs(form.P) @ abs(x) + abs(form.q) + abs(A.T) @ abs(z))
    errors = {"infeasible": primal, "unbounded": dual, None: np.r_[primal, dual]}[verdict]
    return bool(answer.error <= 1e-8 and (errors <= 1e-13).all())


def follow(
    form: Form, near: Answer, steps: int = 8, damping: float = DAMPING, enough: float = ROUNDING
) -> Answer:
    """Newton's method alone, from the answer to a similar problem. It may well fail: see the `error`."""
    form, scaling = rebalanced(form)
    return scaling.undo(polish(form, scaling.apply(near), steps, damping, enough))


def solve_far(form: Form, size: float) -> Answer:
    """For a solution that is `size` from 0: find it roughly in that unit, and then the rest from there."""
    coarse = solve(replace(form, q=form.q / size, b=form.b / size))
    if coarse.verdict:
        return coarse
    x = size * coarse.x
    near = Answer(0 * x, size * coarse.s, size * coarse.z)
    rest = solve(replace(form, q=form.q + form.P @ x, b=form.b - form.A @ x), near=near)
    return min(
        replace(rest, x=x + rest.x),
        replace(near, x=x, error=size * max(coarse.error, EPS)),
        key=lambda a: a.error,
    )


def solve(form: Form, solver: str = "clarabel", near: Answer | None = None, exact: float = EXACT) -> Answer:
    """The first answer with an error of at most `exact`, or else the best."""
    if near is not None:
        answer = follow(form, near, enough=exact / 100)
        if answer.error <= exact:
            return answer
    found = []
    for answer in answers(form, solver):
        found.append(answer)
        if answer.error <= exact or sum(other.verdict is not None for other in found) > 1:
            return answer
    best = min(found, key=lambda answer: answer.error)
    if best.verdict:
        return best
    return min(best, follow(form, best, damping=HEAVY_DAMPING), key=lambda answer: answer.error)
