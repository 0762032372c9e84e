"""One walk down a path.

Solve a batch of lams on a working set, check them over all columns in one pass, keep those that pass, and
grow the working set by what the check showed. The check is the certificate's own residual.
"""

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.fast.coordinates import Coordinates
from riata.fast.groups.few_rows import FewRows, has_few_rows
from riata.fast.groups.screening import GroupScreen
from riata.fast.newton import Newton
from riata.fast.schedule import entry_lam, schedule
from riata.fast.screening import Screen, Suspects
from riata.fast.subproblem import EXACT
from riata.fast.trail import Trail
from riata.fast.working_set import WorkingSet
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions

USUAL_BATCH, WIDEST_BATCH = 12, 32  # lams
MOST_BATCHED = 8_000_000  # entries of the linear predictors, or of the gradients, of a batch
JOINING_SHARE = 0.4  # a batch may bring in this share of the non-zeros, or the screen's `fewest`
STALE = 1.4  # a working set is pruned at this multiple of what is needed
MOST_TRIES = 3  # of a lam that fails its check though nothing is missing from the working set
SATURATED = 0.999  # of the null deviance


def walk(problem: Problem, lams: Array, settings: Settings) -> Solutions:
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
        return _Walk(problem, lams, settings).run()


class _Walk:
    """`trail`, `per_row` and `suspects` describe the batch that was checked last."""

    def __init__(self, problem: Problem, lams: Array, settings: Settings) -> None:
        self.problem, self.settings, top = problem, settings, entry_lam(problem)
        start, gradient = _first_point(problem, settings.start, max(top, lams[0]))
        self.lams, self.asked, self.targets = schedule(problem, lams, settings.tol, top, start.lam)
        (n, p), coordinates = problem.design.shape, Coordinates(problem)
        entries = problem.width * (n if problem.design.sparse else max(n, p))
        self.widest = min(max(MOST_BATCHED // entries, 1), WIDEST_BATCH)

        held = np.ones(problem.size, bool) if self._screening_is_idle(top) else start.coef != 0
        self.work = work = WorkingSet(coordinates, coordinates.in_group_order(held))
        self.newton = (FewRows if has_few_rows(problem) else Newton)(work, settings.max_iter)
        self.screen = (GroupScreen if problem.blocks.has_groups else Screen)(coordinates)
        coefs = np.concatenate([start.coef, start.intercept.ravel()])[None, work.selection.index]
        self.trail = Trail(np.array([start.lam]), coefs, gradient[None, work.selection.index])
        self.per_row: Array | None = None
        self.suspects: Suspects | None = None
        if not work.complete:
            ahead = self.lams[: self.widest][-1]
            self.suspects = self.screen.at_start(work, start.lam, gradient[: problem.size], ahead)
        self.pieces: list[tuple[Array, Array, Array]] = []  # the index, coordinates and kkt of solved lams

    def _screening_is_idle(self, top: float) -> bool:
        """Whether it would cost more than it saves."""
        problem = self.problem
        n, p = problem.design.shape
        if problem.loss.quadratic and p <= min(n, 6 * len(self.lams) + 100, 1500) and problem.size <= 3000:
            return True  # the whole Gram matrix takes the place of every pass over X
        blocks = problem.blocks
        selects = top * self.lams[0] > 0 or blocks.has_groups or (blocks.l1.fixed + blocks.folded.fixed).any()
        return problem.size <= 100 or not (selects or (top > 0 and problem.size > 2 * n))

    def run(self) -> Solutions:
        lams, settings = self.lams, self.settings
        done, passed, tries, reach, stopped = 0, 1, 0, self.widest, None
        while done < len(lams) and not stopped:
            held = self.work
            size = held.size
            count, known = self._prepare(lams[done : done + reach], passed)
            batch = slice(done, done + count)
            reach = self.widest if self.work.complete else min(max(USUAL_BATCH, 3 * count // 2), self.widest)
            coefs = self.newton.solve(lams[batch], 0.9 * self.targets[batch], known)
            inside, outside = self._check(lams[batch], coefs, known, lams[: batch.stop + reach][-1])

            targets = self.targets[batch]
            complete = outside <= (EXACT * targets if self.problem.loss.quadratic else targets)
            fine = complete & (inside <= targets)
            tries = 0 if fine[0] or self.work is not held or self.work.size > size else tries + 1
            self.newton.rough &= tries == 0
            if tries >= MOST_TRIES or settings.max_iter:  # what is left is beyond the solver
                fine = complete | (outside <= inside / 2)
                fine[0] |= tries >= MOST_TRIES
            passed = count if fine.all() else int(fine.argmin())
            if settings.may_stop and self.problem.blocks.has_folded and passed:
                full = self._saturated(coefs[:passed])
                if full.any() and done + full.argmax() + 1 < len(lams):
                    passed, stopped = int(full.argmax()) + 1, "the fit saturated"
            kept = np.flatnonzero(self.asked[done : done + passed])
            self.pieces.append((self.work.index, coefs[kept], np.maximum(inside, outside)[kept]))
            settings.advance(len(kept))
            done += passed
        return self._collect(stopped)

    def _prepare(self, lams: Array, passed: int) -> tuple[int, Trail]:
        """Fit the working set to the coming lams. Returns how many of them to solve, and what is known."""
        work, trail, quadratic = self.work, self.trail, self.problem.loss.quadratic
        first = min(passed, len(trail.lams) - 1)
        rows = (
            slice(first, first + 1) if quadratic and work.rows is not None else slice(max(first - 6, 0), None)
        )
        known = Trail(trail.lams[rows], trail.coefs[rows], trail.gradients[rows])
        if self.suspects is None:
            return len(lams), known

        active = np.count_nonzero(trail.coefs[-1])
        count, new = self.suspects.joining(passed, lams, max(self.screen.fewest, int(JOINING_SHARE * active)))
        if work.size + len(new) > 0.85 * self.problem.size:
            rest = np.ones(self.problem.size, bool)
            rest[work.index] = False
            count, new = len(lams), work.coordinates.in_group_order(rest)
        elif passed and work.size > STALE * active + 100:
            score = Suspects(work.selection, trail.lams, trail.gradients).scores(lams[count - 1 : count])[0]
            needed = work.selection.by_group(score + trail.coefs[max(first - 3, 0) :].any(axis=0)) > 0
            needed[: work.n_intercepts] = True
            if work.size > STALE * np.count_nonzero(needed) + 100:
                self.work = WorkingSet(work.coordinates, work.index[needed[work.n_intercepts :]])
                known.coefs, known.gradients = known.coefs[:, needed], known.gradients[:, needed]
                self.newton.move_to(self.work)
        if len(new):
            self.work.append(new)
            known.coefs = np.concatenate([known.coefs, np.zeros((len(known.lams), len(new)))], axis=1)
            per_row = self.per_row
            known.gradients = (
                self.work.gradient(known.coefs) if per_row is None else self.work.backward(per_row[rows])
            )
        return count, known

    def _check(self, lams: Array, coefs: Array, known: Trail, ahead: float) -> tuple[Array, Array]:
        """The largest residual at each lam inside the working set, and outside it."""
        work, subproblem = self.work, self.newton.subproblem
        gradients = None
        if self.problem.loss.quadratic and subproblem and subproblem.hessian.exact:
            gradients = known.gradients[0] + subproblem.hessian.apply(coefs - known.coefs[0])
        if gradients is None or not work.complete:
            self.per_row = self.problem.loss.gradient(work.eta(coefs))
        assert self.per_row is not None or gradients is not None
        self.trail = Trail(lams, coefs, work.backward(self.per_row) if gradients is None else gradients)
        inside = work.selection.residuals(lams, coefs, self.trail.gradients)[1]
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
        data, indices, counts = [], [], [np.zeros(1, np.intp)]
        for index, coefs, _ in self.pieces:
            order = index.argsort()
            coefs = coefs.take(order + ones, axis=1)
            stored = coefs != 0
            data.append(coefs[stored])
            indices.append((stored * index[order])[stored])
            counts.append(stored.sum(axis=1))
        kkt = np.concatenate([kkt for _, _, kkt in self.pieces])
        parts = (np.concatenate(data), np.concatenate(indices), np.concatenate(counts).cumsum())
        intercepts = np.zeros((len(kkt), problem.width))
        intercepts[:, :ones] = np.concatenate([coefs[:, :ones] for _, coefs, _ in self.pieces])
        if problem.loss.symmetric:
            intercepts -= intercepts.mean(axis=1, keepdims=True)
        return Solutions(
            self.lams[self.asked][: len(kkt)],
            sp.csr_array(parts, shape=(len(kkt), problem.size)),
            intercepts.reshape(len(kkt), *problem.loss.outputs),
            kkt,
            stopped=stopped,
        )


def _first_point(problem: Problem, start: Point | None, top: float) -> tuple[Point, Array]:
    """A feasible point, and the gradient there in the coefficients and then the intercepts."""
    null, blocks = problem.null, problem.blocks
    if start is None or not problem.convex:
        start = Point(top, null.coef, null.intercept)
        if not blocks.bounded.any():
            return start, np.concatenate([null.gradient, np.zeros(problem.width)])
    start = Point(start.lam, np.clip(start.coef, blocks.lower, blocks.upper), np.asarray(start.intercept))
    return start, np.append(*problem.gradient(start))
