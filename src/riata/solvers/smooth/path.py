"""One walk down a path.

Solve a batch of lams on a working set, check them over all columns in one pass, keep those that pass, and
grow the working set by what the check showed. The check is the certificate's own residual.
"""

import numpy as np

from riata._common.arrays import Array
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.candidates import Candidates
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.groups.screening import GroupScreen
from riata.solvers.smooth.newton import Newton
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.screening import Screen
from riata.solvers.smooth.subproblem import EXACT
from riata.solvers.smooth.warm_starts import WarmStarts, compressed
from riata.solvers.smooth.working_set import WorkingSet

MAX_BATCHED = 8_000_000  # entries of the linear predictors, or of the gradients, of a batch
JOINING_SHARE = 0.4  # a batch may bring in this share of the non-zeros, or the screen's `fewest`
CROWDED = 0.9  # when the non-zeros grow by this share of those that joined, three times as many may join
MAX_TRIES = 3  # of a lam that fails its check though nothing is missing from the working set
SATURATED = 0.999  # of the null deviance


def walk(problem: Problem, lams: Array, settings: Settings) -> Solutions:
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
        return _Walk(problem, lams, settings).run()


class _Walk:
    """`trail`, `per_row` and `suspects` describe the batch that was checked last."""

    def __init__(self, problem: Problem, lams: Array, settings: Settings) -> None:
        self.problem, self.settings, top = problem, settings, entry_lam(problem)
        start, self.per_row, gradient = _first_point(problem, settings.start, max(top, lams[0]))
        self.lams, self.asked, self.targets = schedule(problem, lams, settings.tol, top, start.lam)
        (n, p), coordinates = problem.design.shape, Coordinates(problem)
        entries = problem.width * (n if problem.design.sparse else max(n, p))

        held = np.ones(problem.size, bool) if self._screening_is_idle(top) else start.coef != 0
        self.work = work = WorkingSet(coordinates, coordinates.in_group_order(held))
        self.newton = Newton(work, settings.max_iter)
        self.screen = (GroupScreen if problem.blocks.has_groups else Screen)(coordinates)
        self.screen.lams, self.widest = self.lams, min(max(MAX_BATCHED // entries, 1), self.screen.widest)
        coefs = np.concatenate([start.coef, start.intercept.ravel()])[None, work.selection.index]
        self.trail = WarmStarts(np.array([start.lam]), coefs, gradient[None, work.selection.index])
        self.suspects: Candidates | None = None
        self.last_join = 0, 0  # the non-zeros before the last batch, and how many joined for it
        if not work.complete:
            ahead = self.lams[: self.widest][-1]
            self.suspects = self.screen.at_start(work, start.lam, gradient[: problem.size], ahead)
        self.pieces: list[tuple[Array, Array, Array]] = []  # the index, coordinates and kkt of solved lams

    def _screening_is_idle(self, top: float) -> bool:
        """Whether it would cost more than it saves."""
        problem = self.problem
        n, p = problem.design.shape
        entering = 6 * len(self.lams) + 100
        if problem.loss.quadratic and p <= min(n, entering, 1500) and problem.size <= 3000:
            return True  # the whole Gram matrix takes the place of every pass over X
        blocks = problem.blocks
        selects = top * self.lams[0] > 0 or blocks.has_groups or (blocks.l1.fixed + blocks.folded.fixed).any()
        return problem.size <= 100 or not (selects or (top > 0 and problem.size > 2 * n))

    def run(self) -> Solutions:
        lams, settings = self.lams, self.settings
        done, passed, tries, reach, stopped = self._keep_start(), 1, 0, self.widest, None
        while done < len(lams) and not stopped:
            held, size = self.work, self.work.size
            end = done + reach
            count, known = self._prepare(lams[done : end if end + reach // 4 < len(lams) else None], passed)
            batch, grew = slice(done, done + count), self.work is not held or self.work.size > size
            targets = self.targets[batch]
            quiet = self.work.size - size < self.screen.fewest // 2  # so the next batch may be much longer
            usual = min(self.screen.usual, 2 * reach)
            reach = min(max(usual, 3 * count if quiet else 3 * count // 2), self.widest)
            coefs = self.newton.solve(lams[batch], 0.9 * targets, known)
            if self.problem.loss.symmetric:
                self.work.centre_free_rows(lams[batch], coefs)
            inside, outside = self._check(lams[batch], coefs, known, lams[: batch.stop + reach][-1])

            complete = outside <= (EXACT * targets if self.problem.loss.quadratic else targets)
            fine = complete & (inside <= targets)
            if not (inside <= targets).all():
                self.newton.coarse_gradients = self.work.size
            tries = 0 if fine[0] or grew else tries + 1
            if tries >= MAX_TRIES or settings.max_iter:  # what is left is beyond the solver
                fine = complete | (outside <= inside / 2)
                fine[0] |= tries >= MAX_TRIES
            passed = count if fine.all() else int(fine.argmin())
            if settings.may_stop and self.problem.blocks.has_folded and passed:
                full = self._saturated(coefs[:passed])
                if full.any() and done + full.argmax() + 1 < len(lams):
                    passed, stopped = int(full.argmax()) + 1, "the fit saturated"
            if len(kept := np.flatnonzero(self.asked[done : done + passed])):
                self.pieces.append((self.work.index, coefs[kept], np.maximum(inside, outside)[kept]))
            if passed < count and not (self.problem.loss.quadratic and self.problem.convex):
                # The work on lams that fail is lost, so risk less of it. Under SCAD and MCP they often do.
                reach = min(reach, max(self.screen.usual if self.problem.convex else 3, passed * 3 // 2))
            settings.advance(len(kept))
            done += passed
        return self._collect(stopped)

    def _keep_start(self) -> int:
        """Take the first point as it is, exact zeros and all, if it solves the first lam; return 1 if so."""
        trail, lams = self.trail, self.lams[:1]
        if not (self.asked[0] and lams[0] == trail.lams[0]):
            return 0
        kkt = self.work.selection.residuals(lams, trail.coefs, trail.gradients)[1]
        kkt = kkt if self.suspects is None else np.maximum(kkt, self.suspects.worst)
        if not kkt[0] <= self.targets[0]:
            return 0
        self.pieces.append((self.work.index, trail.coefs, kkt))
        self.settings.advance(1)
        return 1

    def _prepare(self, lams: Array, passed: int) -> tuple[int, WarmStarts]:
        """Fit the working set to the coming lams. Returns how many of them to solve, and what is known."""
        work, trail, quadratic = self.work, self.trail, self.problem.loss.quadratic
        first = min(passed, len(trail.lams) - 1)
        rows = (
            slice(first, first + 1) if quadratic and work.rows is not None else slice(max(first - 6, 0), None)
        )
        known = trail.part(rows)
        if self.suspects is None:
            return len(lams), known

        active = int(np.count_nonzero(trail.coefs[-1]))
        most = max(self.screen.fewest, int(JOINING_SHARE * active))
        before, joined = self.last_join
        if active - before > CROWDED * max(joined, self.screen.fewest / 2):
            most *= 3
        count, new = self.suspects.joining(passed, lams, most)
        self.last_join = active, len(new)
        if work.size + len(new) > 0.85 * self.problem.size:
            rest = np.ones(self.problem.size, bool)
            rest[work.index] = False
            count, new = len(lams), work.coordinates.in_group_order(rest)
        elif passed and self.screen.is_stale(work.size, active):
            score = Candidates(work.selection, trail.lams, trail.gradients).scores(lams[count - 1 : count])[0]
            needed = work.selection.by_group(score + trail.coefs[max(first - 3, 0) :].any(axis=0)) > 0
            needed[: work.n_intercepts] = True
            if self.screen.is_stale(work.size, int(needed.sum())):
                self.work = work.pruned(needed, new)
                known.coefs, known.gradients = known.coefs[:, needed], known.gradients[:, needed]
                self.newton.move_to(self.work)
        if len(new):
            if self.work is work:
                work.append(new)
            known.coefs = np.concatenate([known.coefs, np.zeros((len(known.lams), len(new)))], axis=1)
            kept = 0 if quadratic else known.gradients.shape[1]  # updated ones would drift
            fresh = self.work.backward(self.per_row[rows], first=kept)
            known.gradients = np.concatenate([known.gradients[:, :kept], fresh], axis=1)
        return count, known

    def _check(self, lams: Array, coefs: Array, known: WarmStarts, ahead: float) -> tuple[Array, Array]:
        """The largest residual at each lam inside the working set, and outside it."""
        work, subproblem = self.work, self.newton.subproblem
        hessian = subproblem.hessian if subproblem and self.problem.loss.quadratic else None
        if not (work.complete and hessian and hessian.exact):
            self.per_row = self.problem.loss.gradient(work.eta(coefs))
        if hessian and hessian.exact:
            gradients = known.gradients[0] + hessian.apply(coefs - known.coefs[0])
        else:
            gradients = work.backward(self.per_row)
        self.trail = WarmStarts(lams, coefs, gradients)
        inside = work.selection.residuals(lams, coefs, gradients)[1]
        if work.complete:
            self.suspects = None
            return inside, np.zeros(len(lams))
        self.suspects = self.screen.suspects(work, lams, self.per_row, ahead)
        return inside, self.suspects.worst

    def _saturated(self, coefs: Array) -> Array:
        """Past this point SCAD and MCP only interpolate, or send coefficients off to infinity."""
        loss = self.problem.loss
        full = np.count_nonzero(coefs, axis=1) >= len(loss) * self.problem.width
        if loss.quadratic:
            return full
        left = loss.deviance(self.work.eta(coefs)) / loss.deviance(self.problem.null.eta)
        return full | (left < 1 - SATURATED)

    def _collect(self, stopped: str | None) -> Solutions:
        problem, ones = self.problem, self.work.n_intercepts
        orders = [(index, index.argsort(), coefs) for index, coefs, _ in self.pieces]
        ordered = [(index[order], coefs.take(order + ones, axis=1)) for index, order, coefs in orders]
        kkt = np.concatenate([kkt for _, _, kkt in self.pieces])
        intercepts = np.zeros((len(kkt), problem.width))
        intercepts[:, :ones] = np.concatenate([coefs[:, :ones] for _, coefs, _ in self.pieces])
        return Solutions(
            self.lams[self.asked][: len(kkt)],
            compressed(ordered, problem.size),
            intercepts.reshape(len(kkt), *problem.loss.outputs),
            kkt,
            stopped=stopped,
        )


def _first_point(problem: Problem, start: Point | None, top: float) -> tuple[Point, Array, Array]:
    """A feasible point; the gradient there in eta, as a batch; and in the coefficients and intercepts."""
    null, blocks = problem.null, problem.blocks
    if start is None or (not problem.convex and start.lam < top):
        start = Point(top, null.coef, null.intercept)
        if not blocks.bounded.any():
            per_row = problem.loss.gradient(null.eta)
            return start, per_row[None], np.append(null.gradient, per_row.sum(axis=0))
    start = Point(start.lam, np.clip(start.coef, blocks.lower, blocks.upper), np.asarray(start.intercept))
    per_row = problem.loss.gradient(problem.eta(start.coef, start.intercept))
    return start, per_row[None], np.append(*problem.pull_back(per_row))
