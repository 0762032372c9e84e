"""A path by working sets.

Solve a batch of lams on a working set, check them over all columns in one pass, keep those that pass, and
grow the working set by what the check showed. The check is the certificate's own KKT residual.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.problem.underfitting import SATURATED
from riata.solvers.base import Settings
from riata.solvers.smooth.candidates import MIN_ENTERING, Candidates, batch_lengths, entry_ratios
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.newton import Newton
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.screening import Screen
from riata.solvers.smooth.subproblem import EXACT
from riata.solvers.smooth.warm_starts import WarmStarts, compressed, forecast
from riata.solvers.smooth.working_set import WorkingSet

MAX_BATCHED = 8_000_000  # entries of the linear predictors, or of the gradients, of a batch
MAX_ITERATED = 1_000_000  # coefficients of a batch, which its solvers hold some thirty times over
SAFETY = 0.9  # of its target: what Newton is asked for, so that rounding does not fail the check
ROUGH = 0.02  # of its lam: the residual of a point that serves only as a warm start
MAX_TRIALS = 20  # such points in a row
ENTERING_SHARE = 0.4  # a batch may bring in this share of the non-zeros
CROWDED = 0.9  # when the non-zeros grow by this share of those that entered, three times as many may enter
NEARLY_ALL = 0.85  # of the coefficients: a working set so large takes the rest, and needs no more checks
WARM_STARTS = 6  # solutions before the first unsolved lam that Newton may extrapolate from
RECENT = 3  # lams: a coefficient that was non-zero so lately is not pruned
MAX_TRIES = 3  # of a lam that fails its check though nothing is missing from the working set

MAX_UNSCREENED = 100  # coefficients, on which screening never pays
MAX_GRAM_COLUMNS = 1_500  # the largest least-squares problem that starts from its whole Gram matrix
MAX_GRAM_SIZE = 3_000


def working_set_path(problem: Problem, lams: Array, settings: Settings) -> Solutions:
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
        return _WorkingSetPath(problem, lams, settings).run()


class _SolvedRun(NamedTuple):
    """Solutions at consecutive lams, on one working set."""

    flat_index: Array
    coefs: Array  # the intercepts come first
    kkt: Array


class _WorkingSetPath:
    """`batch`, `per_row` (the loss's gradients in eta) and `candidates` describe the last batch checked."""

    def __init__(self, problem: Problem, lams: Array, settings: Settings) -> None:
        self.problem = problem
        self.settings = settings
        self.top = top = entry_lam(problem)
        start, self.per_row, gradient = _first_point(problem, settings.start, max(top, lams[0]))
        self.lams, self.asked, self.targets = schedule(problem, lams, settings.tol, top, start.lam)
        coordinates = Coordinates(problem)
        self.screen = Screen(coordinates, len(self.lams))
        self.policy = self.screen.policy
        n, p = problem.design.shape
        entries = problem.width * (n if problem.design.sparse else max(n, p))
        self.max_lams = min(max(MAX_BATCHED // entries, 1), self.policy.max_lams)

        held = start.coef != 0 if self._screening_pays(top) else np.ones(problem.size, bool)
        self.work = WorkingSet(coordinates, coordinates.in_group_order(held))
        self.newton = Newton(self.work, settings.max_iter)
        index = self.work.selection.index
        coefs = np.concatenate([start.coef, start.intercept.ravel()])
        self.batch = WarmStarts(np.array([start.lam]), coefs[None, index], gradient[None, index])
        self.candidates: Candidates | None = None  # None once every coefficient is in the working set
        if not self.work.complete:
            ahead = self.lams[: self.max_lams][-1]
            self.candidates = self.screen.at_start(self.work, start.lam, gradient[: problem.size], ahead)
        self.n_nonzero = 0  # before the last batch
        self.n_entered = 0  # for the last batch
        self.n_trials = 0  # the latest batches that were solved only to find what else must enter
        self.solved: list[_SolvedRun] = []

    def _screening_pays(self, top: float) -> bool:
        problem = self.problem
        blocks = problem.blocks
        n, p = problem.design.shape
        likely_support = 6 * len(self.lams) + MAX_UNSCREENED
        has_small_gram = p <= min(n, likely_support, MAX_GRAM_COLUMNS) and problem.size <= MAX_GRAM_SIZE
        if problem.size <= MAX_UNSCREENED or (problem.loss.quadratic and has_small_gram):
            return False
        selects = top * self.lams[0] > 0 or blocks.has_groups or (blocks.l1.fixed + blocks.folded.fixed).any()
        return bool(selects or (top > 0 and problem.size > 2 * n))

    def run(self) -> Solutions:
        problem = self.problem
        done = self._keep_start()
        passed = 1  # the lams of the last batch that were kept
        tries = 0
        longest = self.max_lams  # that the next batch may be
        while done < len(self.lams):
            old_work = self.work
            old_size = self.work.size
            longest = min(longest, max(MAX_ITERATED // (old_size + 1), 1))
            if done + longest + longest // 4 >= len(self.lams):  # leave no stub of a batch
                count, known = self._prepare(done, len(self.lams), passed)
            else:
                count, known = self._prepare(done, done + longest, passed)
            grew = self.work is not old_work or self.work.size > old_size
            quiet = self.work.size - old_size < self.policy.min_entering // 2
            usual = min(self.policy.usual_lams, 2 * longest)
            longest = min(max(usual, 3 * count if quiet else 3 * count // 2), self.max_lams)

            lams = self.lams[done : done + count]
            targets = self.targets[done : done + count]
            precision = self._precision(done, count)
            coefs = self.newton.solve(lams, SAFETY * precision, known)
            if problem.convex and not self.asked[done : done + count - 1].all():
                rows = self._drop_continuation(done, count)
                lams, targets, precision, coefs = lams[rows], targets[rows], precision[rows], coefs[rows]
                count = len(rows)
            if problem.loss.symmetric:
                self.work.centre_free_rows(lams, coefs)
            inside, outside = self._check(lams, coefs, known, self.lams[: done + count + longest][-1])
            if not (inside <= precision).all():
                self.newton.coarse_gradients = self.work.size

            none_missing = outside <= (EXACT * targets if problem.loss.quadratic else targets)
            accepted = none_missing & (inside <= targets)
            accepted |= ~self.asked[done : done + count] & (np.maximum(inside, outside) <= precision)
            tries = 0 if accepted[0] or grew else tries + 1
            if tries >= MAX_TRIES or self.settings.max_iter:  # what is left is beyond the solver
                accepted = none_missing | (outside <= inside / 2)
                accepted[0] |= tries >= MAX_TRIES
            passed = count if accepted.all() else int(accepted.argmin())

            kkt = np.maximum(inside, outside)
            saturated = self._first_saturated(coefs[:passed])
            if saturated is not None and done + saturated + 1 < len(self.lams):
                self._keep(done, coefs[: saturated + 1], kkt)
                return self._collect("the fit saturated")
            self._keep(done, coefs[:passed], kkt)
            done += passed
            if passed < count and not (problem.loss.quadratic and problem.convex):
                # The work on lams that fail is lost, so risk less of it. Under SCAD and MCP they often do.
                longest = min(longest, max(self.policy.usual_lams if problem.convex else 3, passed * 3 // 2))
        return self._collect(None)

    def _precision(self, first: int, count: int) -> Array:
        """The residuals to solve a batch to. A point that will only serve as a warm start may be rough."""
        rows = slice(first, first + count)
        if self.problem.loss.quadratic or self.settings.max_iter or not (self.problem.convex and self.top):
            return self.targets[rows]
        lacking = self.candidates is not None and self.candidates.rationed and not self.work.complete
        trial = lacking and np.count_nonzero(self.asked[rows]) == 1 and self.n_trials < MAX_TRIALS
        self.n_trials = self.n_trials + 1 if trial else 0
        rough = ROUGH * np.minimum(self.lams[rows] / self.top, 1)
        return np.maximum(self.targets[rows], rough * (trial | ~self.asked[rows]))

    def _drop_continuation(self, first: int, count: int) -> Array:
        """Forget the continuation lams that have led to the end of a batch. Returns the rows left."""
        kept = np.ones(len(self.lams), bool)
        kept[first : first + count - 1] = self.asked[first : first + count - 1]
        self.lams, self.asked, self.targets = self.lams[kept], self.asked[kept], self.targets[kept]
        return np.flatnonzero(kept[first : first + count])

    def _keep(self, first: int, coefs: Array, kkt: Array) -> None:
        """Of the solutions from lam number `first` on, store those that were asked for."""
        rows = np.flatnonzero(self.asked[first : first + len(coefs)])
        if len(rows):
            self.solved.append(_SolvedRun(self.work.index, coefs[rows], kkt[rows]))
        self.settings.advance(len(rows))

    def _keep_start(self) -> int:
        """Take the first point as it is, exact zeros and all, if it solves the first lam; return 1 if so."""
        start = self.batch
        if not (self.asked[0] and self.lams[0] == start.lams[0]):
            return 0
        kkt = self.work.selection.residuals(start.lams, start.coefs, start.gradients)[1]
        if self.candidates is not None:
            kkt = np.maximum(kkt, self.candidates.kkt)
        if not kkt[0] <= self.targets[0]:
            return 0
        self._keep(0, start.coefs, kkt)
        return 1

    def _prepare(self, begin: int, end: int, passed: int) -> tuple[int, WarmStarts]:
        """Fit the working set to lams[begin:end]. Returns how many of them to solve, and the warm starts."""
        work = self.work
        lams = self.lams[begin:end]
        quadratic = self.problem.loss.quadratic
        nearest = min(passed, len(self.batch.lams) - 1)
        if quadratic and work.rows is not None:
            rows = slice(nearest, nearest + 1)
        else:
            rows = slice(max(nearest - WARM_STARTS, 0), None)
        known = self.batch.part(rows)
        if self.candidates is None:
            return len(lams), known

        n_nonzero = int(np.count_nonzero(self.batch.coefs[-1]))
        allowance = max(self.policy.min_entering, int(ENTERING_SHARE * n_nonzero))
        if n_nonzero - self.n_nonzero > CROWDED * max(self.n_entered, self.policy.min_entering / 2):
            allowance *= 3
        counts = batch_lengths(len(lams), len(self.lams) - begin, self.policy.lanes)
        count, new = self.candidates.entering(passed, lams, counts, allowance, self.policy)
        self.n_nonzero = n_nonzero
        self.n_entered = len(new)

        if work.size + len(new) > NEARLY_ALL * self.problem.size:
            rest = np.ones(self.problem.size, bool)
            rest[work.index] = False
            count = len(lams)
            new = work.coordinates.in_group_order(rest)
        elif (passed or self.n_trials) and self._is_oversized(n_nonzero):
            needed = self._still_needed(nearest, lams[count - 1 : count])
            if self._is_oversized(int(needed.sum())):
                self.work = work.pruned(needed, new)
                self.newton.move_to(self.work)
                known.coefs = known.coefs[:, needed]
                known.gradients = known.gradients[:, needed]
        if len(new):
            if self.work is work:
                work.append(new)
            known.coefs = np.concatenate([known.coefs, np.zeros((len(known.lams), len(new)))], axis=1)
            kept = 0 if quadratic else known.gradients.shape[1]  # gradients updated through H would drift
            fresh = self.work.backward(self.per_row[rows], first=kept)
            known.gradients = np.concatenate([known.gradients[:, :kept], fresh], axis=1)
        return count, known

    def _is_oversized(self, needed: int) -> bool:
        """Whether to prune the working set. That is cheap if the next batch forms a new Hessian anyway."""
        if self.problem.loss.quadratic or self.problem.blocks.has_groups:
            return self.work.size > self.policy.max_surplus * needed + self.policy.min_entering
        return self.work.size > needed + MIN_ENTERING

    def _still_needed(self, nearest: int, until: Array) -> Array:
        """A mask of the coordinates that were non-zero of late, or are forecast to be by the lam `until`."""
        selection = self.work.selection
        gradients = self.policy.margin * forecast(self.batch.lams, self.batch.gradients, until)
        needed = entry_ratios(selection, until, gradients)[0] > 1
        needed |= self.batch.coefs[max(nearest - RECENT, 0) :].any(axis=0)
        needed[: self.work.n_intercepts] = True
        return selection.whole_groups(needed)

    def _check(self, lams: Array, coefs: Array, known: WarmStarts, ahead: float) -> tuple[Array, Array]:
        """The largest residual at each lam inside the working set, and outside it."""
        work = self.work
        subproblem = self.newton.subproblem
        gram = None
        if self.problem.loss.quadratic and subproblem and subproblem.hessian.exact:
            gram = subproblem.hessian
        if gram is None or not work.complete:
            self.per_row = self.problem.loss.gradient(work.eta(coefs))
        if gram is None:
            gradients = work.backward(self.per_row)
        else:
            gradients = known.gradients[0] + gram.apply(coefs - known.coefs[0])
        self.batch = WarmStarts(lams, coefs, gradients)
        inside = work.selection.residuals(lams, coefs, gradients)[1]
        if work.complete:
            self.candidates = None
            return inside, np.zeros(len(lams))
        self.candidates = self.screen.check(work, lams, self.per_row, ahead)
        return inside, self.candidates.kkt

    def _first_saturated(self, coefs: Array) -> int | None:
        """The row past which SCAD and MCP only interpolate, or send coefficients off to infinity."""
        problem = self.problem
        if not (self.settings.may_stop and problem.blocks.has_folded and len(coefs)):
            return None
        saturated = np.count_nonzero(coefs, axis=1) >= len(problem.loss) * problem.width
        if not problem.loss.quadratic:
            left = problem.loss.deviance(self.work.eta(coefs)) / problem.loss.deviance(problem.null.eta)
            saturated |= left < 1 - SATURATED
        return int(saturated.argmax()) if saturated.any() else None

    def _collect(self, stopped: str | None) -> Solutions:
        problem = self.problem
        n_intercepts = self.work.n_intercepts
        kkt = np.concatenate([run.kkt for run in self.solved])
        intercepts = np.zeros((len(kkt), problem.width))
        intercepts[:, :n_intercepts] = np.concatenate([run.coefs[:, :n_intercepts] for run in self.solved])
        ordered = []
        while self.solved:
            run = self.solved.pop(0)
            order = run.flat_index.argsort()
            ordered.append((run.flat_index[order], run.coefs.take(order + n_intercepts, axis=1)))
        return Solutions(
            self.lams[self.asked][: len(kkt)],
            compressed(ordered, problem.size),
            intercepts.reshape(len(kkt), *problem.loss.outputs),
            kkt,
            stopped=stopped,
        )


def _first_point(problem: Problem, start: Point | None, top: float) -> tuple[Point, Array, Array]:
    """A feasible point; the gradient there in eta, as a batch; and in the coefficients and intercepts."""
    null = problem.null
    blocks = problem.blocks
    if start is None or (not problem.convex and start.lam < top):
        start = Point(top, null.coef, null.intercept)
        if not blocks.bounded.any():
            per_row = problem.loss.gradient(null.eta)
            return start, per_row[None], np.append(null.gradient, per_row.sum(axis=0))
    start = Point(start.lam, np.clip(start.coef, blocks.lower, blocks.upper), np.asarray(start.intercept))
    per_row = problem.loss.gradient(problem.eta(start.coef, start.intercept))
    return start, per_row[None], np.append(*problem.apply_transpose(per_row))
