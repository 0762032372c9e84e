"""Any convex model that cvxpy can write with linear and second-order cones, by an interior-point method.

Beside a smooth loss of dense columns only the penalty is compiled, and X never enters the cone program. Each
lam starts from the last, and its multipliers are the witness that the certificate checks.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cones.algebra import is_supported
from riata._numerics.cones.form import Answer
from riata._numerics.interior.method import MAX_STEPS, InteriorPoint
from riata._numerics.interior.system import MAX_BORDER, MAX_ENTRIES, TooDenseError
from riata._numerics.threads import own_threads
from riata.certificate.lam_max import NULL_MODELS, search_lam_max
from riata.certificate.step import written_in_cvxpy
from riata.problem import Point, Problem
from riata.problem.conic import compiled, too_large
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.candidates import CertifiedPoint, best_of
from riata.solvers.conic.direct import certified, certified_answer
from riata.solvers.conic.reference import Reference
from riata.solvers.conic.scaled_loss import ScaledLoss

MAX_DENSIFIED = 2_000_000  # entries of a sparse X, zeros included: its factor would fill in anyway
MAX_ERROR = 1e-8  # of an answer that is worth certifying
MAX_MISSES = 2  # in a row, after which the rest of the path is left to the reference


class InteriorPointSolver(Solver):
    """A lam that it misses goes at once to the `reference`, if there is one, however large the problem."""

    def __init__(self, reference: Reference | None = None) -> None:
        self.reference = reference

    def refuses(self, problem: Problem) -> str | None:
        if not problem.convex:
            return "the model is not convex"
        if not written_in_cvxpy(problem):
            return "a penalty has no cvxpy form"
        if problem.design.streamed or too_large(problem.design, problem.width):
            return "X is too large"
        apart = _keeps_loss_apart(problem)
        if not apart and problem.loss.not_dcp:
            return "X is too large, and the loss has no cvxpy form"
        cones = compiled(problem, "none" if apart else "exact").program.cones
        if not is_supported(cones):
            return "it needs exponential, power or semidefinite cones"
        if not (cones.nonneg or cones.soc):
            return "it has no inequality, and so no interior"
        return None

    @own_threads()
    def lam_max(self, problem: Problem) -> float | None:
        if problem.null_is_known:
            return problem.blocks.lam_max(problem.null.coef, problem.null.gradient)
        return search_lam_max(
            problem, lambda convex, lams: (each.point for each, _ in self._points(convex, lams, Settings()))
        )

    @own_threads()
    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        found = []
        names = []
        for candidate, name in self._points(problem, lams, settings):
            found.append(candidate)
            names.append(name)
            settings.advance(1)
        solutions = Solutions.of([each.point for each in found], [each.kkt for each in found])
        return replace(solutions, solvers=names)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return iter(())  # `path` has already tried all that it can

    def _points(
        self, problem: Problem, lams: Array, settings: Settings
    ) -> Iterator[tuple[CertifiedPoint, str]]:
        """The solution at each lam, found only when it is asked for, and who found it."""
        reference = self.reference
        try:
            path = _WarmPath(problem, settings.start)
        except TooDenseError:
            if reference is None:
                raise ValueError("this model has no fast path: it is too dense. Use solver='auto'") from None
            yield from ((each, reference.name) for each in reference.points(problem, lams, settings))
            return
        misses = 0
        for lam in map(float, lams):
            found = path.solve(lam, settings) if misses < MAX_MISSES else None
            if found and (found.kkt <= settings.tol or settings.max_iter or reference is None):
                misses = 0
                yield found, self.name
                continue
            assert reference is not None
            misses += 1
            second = next(reference.points(problem, np.array([lam]), settings))
            best = best_of(problem, [second, found]) if found and found.kkt < np.inf else second
            yield best, reference.name if best is second else self.name


def _keeps_loss_apart(problem: Problem) -> bool:
    """Whether the loss enters by its derivatives. The root of its Hessian is then a dense matrix."""
    rank = min(len(problem.loss) * problem.width, problem.size)
    entries = len(problem.loss) * problem.width * problem.size
    if problem.design.sparse and (problem.loss.quadratic or entries > MAX_DENSIFIED):
        return False
    return problem.loss.smooth and rank <= MAX_BORDER and rank * problem.size <= MAX_ENTRIES


class _WarmPath:
    """Solves at one lam after another, each from the last."""

    def __init__(self, problem: Problem, start: Point | None) -> None:
        self.problem = problem
        apart = _keeps_loss_apart(problem)
        self.conic = conic = compiled(problem, "none" if apart else "exact")
        form = conic.form(1.0)
        self.shape = form.A.shape
        self.loss = ScaledLoss(problem, conic, self.shape[1]) if apart else None
        self.method = InteriorPoint(form, self.loss)
        self.last: Answer | None = None
        if start:
            self._start_from(start)

    def _start_from(self, point: Point) -> None:
        near = point.witness
        if isinstance(near, Answer) and (len(near.z), len(near.x)) == self.shape:
            units = self.conic.units
            shift = np.ravel(point.intercept - units.intercept) / units.predictor_scale
            self.last = replace(near, x=np.r_[near.x, shift[: self.method.size - len(near.x)]])

    def solve(self, lam: float, settings: Settings) -> CertifiedPoint:
        null = NULL_MODELS.get(self.problem)
        if null and lam >= null.lam_max:  # at lam_max itself the face is degenerate
            known = certified(self.problem, self.conic, null.at(lam), 0.0, settings.tol)
            if known.kkt <= settings.tol:
                return known
        form = self.conic.form(lam)
        answer = self.method.solve(form, self.last, settings.max_iter or MAX_STEPS)
        if not (answer.error <= MAX_ERROR or settings.max_iter) and self.last:
            answer = self.method.solve(form)
        if answer.error <= MAX_ERROR:
            self.last = answer
        elif not (settings.max_iter and np.isfinite(answer.x).all()):
            return CertifiedPoint(Point(lam, np.zeros(self.problem.size), self.conic.units.intercept), np.inf)
        if self.loss is None:
            return certified_answer(self.problem, self.conic, answer, lam, settings.tol)
        witness = replace(answer, x=answer.x[: self.shape[1]])
        point = self.conic.point(witness, lam)
        point = replace(point, intercept=self._intercept(answer.x[self.shape[1] :]), witness=witness)
        return certified(self.problem, self.conic, point, answer.error, settings.tol)

    def _intercept(self, scaled: Array) -> Array:
        units = self.conic.units
        if not len(scaled):
            return units.intercept
        shift = units.predictor_scale * scaled.reshape(units.intercept.shape)
        return np.asarray(units.intercept + shift - self.problem.loss.symmetric * shift.mean())
