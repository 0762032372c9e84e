"""Any convex penalty and constraints that cvxpy can write, beside a smooth loss of dense columns.

Only the penalty is compiled to a cone program. The loss joins it in an augmented Lagrangian method, whose
Newton systems hold a working set of X's columns. Each lam starts from the last, and its multipliers are the
witness that the certificate checks. A lam that this misses goes to Clarabel.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cones.form import Answer
from riata._numerics.lagrangian.method import MAX_STEPS, AugmentedLagrangian
from riata._numerics.lagrangian.projection import has_projection
from riata.certificate.lam_max import NULL_MODELS, search_lam_max
from riata.certificate.step import written_in_cvxpy
from riata.problem import Point, Problem
from riata.problem.conic import compiled, too_large
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.candidates import CertifiedPoint, best_of
from riata.solvers.conic.direct import certified
from riata.solvers.conic.reference import Reference
from riata.solvers.conic.working_set_loss import ScaledLoss

MAX_RANK = 5_000  # of the loss's Hessian, whose root is dense
MAX_ENTRIES = 100_000_000  # of that root
MAX_ERROR = 1e-8  # of an answer that is worth certifying
MAX_MISSES = 2  # in a row, after which the rest of the path is left to Clarabel


class ConicWorkingSet(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if not problem.loss.smooth:
            return "the loss is not smooth"
        if not problem.convex:
            return "the model is not convex"
        if not written_in_cvxpy(problem):
            return "a penalty has no cvxpy form"
        if problem.design.sparse or problem.design.streamed:
            return "X is not a dense matrix in memory"
        rank = min(len(problem.loss) * problem.width, problem.size)
        if rank > MAX_RANK or rank * problem.size > MAX_ENTRIES or too_large(problem.design, 1):
            return "X is too large"
        if not has_projection(compiled(problem, "none").form(0.0).cones):
            return "a term needs exponential, power or semidefinite cones"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        if problem.null_is_known:
            return problem.blocks.lam_max(problem.null.coef, problem.null.gradient)
        return search_lam_max(
            problem, lambda convex, lams: (each.point for each, _ in _points(convex, lams, Settings()))
        )

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        found = []
        names = []
        for candidate, name in _points(problem, lams, settings):
            found.append(candidate)
            names.append(name)
            settings.advance(1)
        solutions = Solutions.of([each.point for each in found], [each.kkt for each in found])
        return replace(solutions, solvers=names)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return iter(())  # `path` has already tried all that it can


def _points(problem: Problem, lams: Array, settings: Settings) -> Iterator[tuple[CertifiedPoint, str]]:
    """The solution at each lam, found only when it is asked for, and who found it."""
    path = _WarmPath(problem, settings.start)
    reference = Reference("clarabel")
    misses = 0
    for lam in map(float, lams):
        found = path.solve(lam, settings) if misses < MAX_MISSES else None
        if found and (found.kkt <= settings.tol or settings.max_iter):
            misses = 0
            yield found, Solver.name
            continue
        misses += 1
        second = next(reference.points(problem, np.array([lam]), settings))
        best = best_of(problem, [found, second]) if found else second
        yield best, reference.name if best is second else Solver.name


class _WarmPath:
    """Solves at one lam after another, from the line through the last two answers."""

    def __init__(self, problem: Problem, start: Point | None) -> None:
        self.problem = problem
        self.conic = conic = compiled(problem, "none")
        form = conic.form(1.0)
        self.size = len(form.q)
        self.loss = ScaledLoss(problem, conic, self.size)
        self.method = AugmentedLagrangian(form, self.loss)
        self.origin = Answer(np.zeros(self.method.size), 0 * form.b, 0 * form.b)
        self.solved: list[tuple[float, Answer]] = []
        if start:
            self._start_from(start)

    def _start_from(self, point: Point) -> None:
        near = point.witness
        if isinstance(near, Answer) and (len(near.z), len(near.x)) == (len(self.origin.z), self.size):
            units = self.conic.units
            shift = np.ravel(point.intercept - units.intercept) / units.predictor_scale
            self.solved = [(point.lam, replace(near, x=np.r_[near.x, shift[: self.loss.extra]]))]

    def solve(self, lam: float, settings: Settings) -> CertifiedPoint | None:
        null = NULL_MODELS.get(self.problem)
        if null and lam >= null.lam_max:  # at lam_max itself the method would only creep
            known = certified(self.problem, self.conic, null.at(lam), 0.0, settings.tol)
            if known.kkt <= settings.tol:
                self._start_from(known.point)
                return known
        with np.errstate(all="ignore"):
            answer = self.method.solve(
                self.conic.form(lam), *self._start(lam), settings.max_iter or MAX_STEPS
            )
        if answer.error <= MAX_ERROR:
            self.solved = [*self.solved[-1:], (lam, answer)]
        elif not settings.max_iter:
            return None
        witness = replace(answer, x=answer.x[: self.size])
        point = self.conic.point(witness, lam)
        point = replace(point, intercept=self._intercept(answer), witness=witness)
        return certified(self.problem, self.conic, point, answer.error, settings.tol)

    def _start(self, lam: float) -> tuple[Array, Array]:
        """x and z. On one face of a quadratic program both are linear in lam."""
        if not self.solved:
            return self.origin.x, self.origin.z
        first_lam, first = self.solved[0]
        last_lam, last = self.solved[-1]
        if first_lam == last_lam or abs(lam - last_lam) > 2 * abs(last_lam - first_lam):
            return last.x, last.z * (lam / last_lam if last_lam else 1.0)
        ahead = (lam - last_lam) / (last_lam - first_lam)
        return last.x + ahead * (last.x - first.x), last.z + ahead * (last.z - first.z)

    def _intercept(self, answer: Answer) -> Array:
        units = self.conic.units
        if not self.loss.extra:
            return units.intercept
        shift = units.predictor_scale * answer.x[self.size :].reshape(units.intercept.shape)
        return np.asarray(units.intercept + shift - self.problem.loss.symmetric * shift.mean())
