"""The fast path of a smooth loss with a block-separable penalty.

Solve a batch of lams on a working set, check them over all columns with one matrix product, keep those that
pass, and grow the working set by what the check showed. The check is the certificate's own residual.
"""

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.fast.coordinates import Coordinates, Selection
from riata.fast.newton import Newton, Trail
from riata.fast.screening import Checked, check, in_group_order, wanted
from riata.fast.working_set import WorkingSet
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver

BATCH = 12
MOST_BATCHED = 8_000_000  # entries of the linear predictors, or of the gradients, of a batch
SATURATED = 0.999  # of the null deviance


class WorkingSetSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if not problem.loss.smooth:
            return "the loss is not smooth"
        if problem.coupled:
            return "the penalty does not separate over coefficients or disjoint groups"
        if problem.blocks.has_groups and problem.blocks.has_folded:
            return "the penalty has both groups and SCAD or MCP"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        blocks, null = problem.blocks, problem.null
        pinned = _pinned(problem).any()
        if (
            null.complete
            and np.count_nonzero(~blocks.shrunk) == len(problem.free) * problem.width
            and not pinned
        ):
            return blocks.lam_max(null.coef, null.gradient)
        # Bounds or fixed penalties shape the null model, so it must be solved for.
        point = self.path(problem, np.array([1e100]), Settings(tol=1e-10)).point(0)
        point.coef[blocks.shrunk] = np.clip(0.0, blocks.lower, blocks.upper)[blocks.shrunk]
        return blocks.lam_max(point.coef, problem.gradient(point)[0])

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            return _Walk(problem, lams, settings).run()


def _pinned(problem: Problem) -> Array:
    """The coefficients whose bounds exclude zero."""
    return (problem.blocks.lower > 0) | (problem.blocks.upper < 0)


class _Walk:
    """One walk down a path."""

    def __init__(self, problem: Problem, lams: Array, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.coordinates, self.newton = Coordinates(problem), Newton(settings.max_iter)
        self.work = WorkingSet(self.coordinates, np.zeros(0, np.intp))
        blocks, null = problem.blocks, problem.null
        slope = blocks.l1.plus(blocks.folded)
        pull = np.abs(null.gradient) * ((slope.rate > 0) | (blocks.grouped & blocks.shrunk))
        top = blocks.least_lam(pull, slope, blocks.group)  # lam_max, or near it
        top = top if top < np.inf else 0.0
        self.checked = self._begin(settings.start, max(top, lams[0]))
        self.lams = _with_stepping_stones(problem, lams, min(top, self.checked.trail.lams[0]))
        self.asked = np.isin(self.lams, lams) if len(self.lams) > len(lams) else np.ones(len(lams), bool)

        # The residual is relative to the null gradient, so a very small lam needs more to be resolved.
        finer = np.clip(1e3 * self.lams / top, 1e-4, 1) if top else np.ones(len(self.lams))
        cheap = len(lams) <= 3 and problem.design.shape[0] * problem.size <= 1e6
        self.targets = settings.tol * (np.minimum(finer, 1e-3) if cheap else finer)
        self.targets = np.maximum(self.targets, min(settings.tol, 1e-13))
        self.targets[~self.asked] = np.maximum(1e-4 * finer[~self.asked], settings.tol)

    def _begin(self, start: Point | None, top: float) -> Checked:
        """The null model, or the given start, as a trail over all coordinates."""
        problem, null = self.problem, self.problem.null
        if start is None or not problem.convex:
            start = Point(top, null.coef, null.intercept)
        gradient, slack = null.gradient, np.zeros(problem.width)
        if start.coef is not null.coef or _pinned(problem).any():
            coef = np.clip(start.coef, problem.blocks.lower, problem.blocks.upper)
            start = Point(start.lam, coef, start.intercept)
            gradient, slack = problem.gradient(start)
        index = np.concatenate(
            [self.coordinates.intercepts, in_group_order(self.work, np.ones(problem.size, bool))]
        )
        coefs, gradients = np.append(start.coef, start.intercept)[index], np.append(gradient, slack)[index]
        trail = Trail(np.array([start.lam]), coefs[None], gradients[None])
        return Checked(Selection(self.coordinates, index), self.work.size, trail, np.zeros((1, len(index))))

    def run(self) -> Solutions:
        problem, settings, lams = self.problem, self.settings, self.lams
        (n, p), pieces = problem.design.shape, []
        widest = max(1, MOST_BATCHED // (problem.width * max(n, 0 if problem.design.sparse else p)))
        done, passed, tries, stopped = 0, 1, 0, None
        while done < len(lams) and not stopped:
            batch = slice(done, done + min(widest, 3 * BATCH if self.work.complete else BATCH))
            grew, known = self._prepare(lams[batch], passed)
            coefs = self.newton.solve(self.work, lams[batch], 0.9 * self.targets[batch], known)
            self.checked = checked = self._check(lams[batch], coefs)
            kkt = checked.violations.max(axis=1, initial=0.0)
            kkt[np.isnan(kkt)] = np.inf
            missed = checked.violations[:, checked.inside :].max(axis=1, initial=0.0)
            fine = (kkt <= self.targets[batch]) & (
                missed <= self.targets[batch] * (1e-4 if problem.loss.quadratic else 1)
            )
            tries = 0 if grew or fine[0] else tries + 1
            if tries > 2 or settings.max_iter:  # what is left over is beyond the solver
                fine |= missed <= np.maximum(kkt / 2, self.targets[batch])
                fine[0] |= tries > 2
            passed = len(fine) if fine.all() else int(np.argmin(fine))
            if passed < len(fine) and kkt[passed] > missed[passed]:
                self.newton.rough &= tries == 0
            if (
                settings.may_stop
                and problem.blocks.has_folded
                and (full := self._saturated(coefs[:passed])).any()
            ):
                passed = int(np.argmax(full)) + 1
                stopped = "the fit saturated" if done + passed < len(lams) else None
            kept = np.flatnonzero(self.asked[done : done + passed])
            pieces.append((self.work.index, coefs[kept], kkt[kept]))
            settings.advance(len(kept))
            done += passed
        return self._collect(pieces, stopped)

    def _prepare(self, lams: Array, passed: int) -> tuple[bool, Trail]:
        """Fit the working set to the coming lams. Returns whether it gained anything, and the trail on it."""
        work, checked, problem = self.work, self.checked, self.problem
        (n, p), inside, ones = problem.design.shape, checked.inside, self.work.n_intercepts
        active = np.count_nonzero(checked.trail.coefs[-1])
        chosen = wanted(checked, passed, lams[-1], max(100, active))
        new = inside + np.flatnonzero(chosen[inside:])
        places = np.concatenate([np.arange(inside), new])
        if (
            not work.complete
            and checked.selection.size == problem.size + ones
            and self._takes_all(len(places))
        ):
            new, places = np.arange(inside, checked.selection.size), np.arange(checked.selection.size)
        elif not work.complete and len(places) > 1.4 * np.count_nonzero(chosen) + 100:
            places = np.flatnonzero(chosen)
            self.work = WorkingSet(self.coordinates, checked.selection.index[places[ones:]])
        if len(new) and self.work is work:
            work.append(checked.selection.index[new])
        return len(new) > 0, checked.on(places)

    def _takes_all(self, count: int) -> bool:
        """Whether screening would cost more than it saves."""
        problem = self.problem
        n, size = problem.design.shape[0], problem.size
        if problem.loss.quadratic and n >= size and size <= 6 * len(self.lams) + 100 and size <= 1500:
            return True
        blocks = problem.blocks
        sparse = blocks.has_groups or blocks.threshold(np.zeros(1), self.lams[0]).any()
        return size <= 100 or count > 0.8 * size or not sparse

    def _check(self, lams: Array, coefs: Array) -> Checked:
        work, null, subproblem = self.work, self.problem.null, self.newton.subproblem
        if not (work.complete and self.problem.loss.quadratic and subproblem):
            return check(work, lams, coefs)
        # A quadratic loss has its gradient from the Hessian, with no pass over X.
        index = work.selection.index
        origin = np.append(null.coef, null.intercept)[index]
        slope = np.append(null.gradient, self.problem.loss.gradient(null.eta).sum(axis=0))[index]
        return check(work, lams, coefs, slope + subproblem.hessian.apply(coefs - origin))

    def _saturated(self, coefs: Array) -> Array:
        """Past this point SCAD and MCP only interpolate, or send coefficients off to infinity."""
        loss = self.problem.loss
        full = np.count_nonzero(coefs, axis=1) >= len(loss) * self.problem.width
        if loss.quadratic or not len(coefs):
            return full
        return full | (
            loss.deviance(self.work.eta(coefs)) < (1 - SATURATED) * loss.deviance(self.problem.null.eta)
        )

    def _collect(self, pieces: list[tuple[Array, Array, Array]], stopped: str | None) -> Solutions:
        problem, ones = self.problem, self.work.n_intercepts
        data, indices, counts = [], [], [np.zeros(1, np.intp)]
        for index, coefs, _ in pieces:
            order = np.argsort(index)
            coefs = coefs.take(order + ones, axis=1)
            rows, columns = np.nonzero(coefs)
            data.append(coefs[rows, columns])
            indices.append(index[order][columns])
            counts.append(np.bincount(rows, minlength=len(coefs)))
        kkt = np.concatenate([kkt for _, _, kkt in pieces])
        stored = (np.concatenate(data), np.concatenate(indices), np.concatenate(counts).cumsum())
        intercepts = np.zeros((len(kkt), problem.width))
        intercepts[:, :ones] = np.concatenate([coefs[:, :ones] for _, coefs, _ in pieces])
        if problem.loss.symmetric:
            intercepts -= intercepts.mean(axis=1, keepdims=True)
        return Solutions(
            self.lams[self.asked][: len(kkt)],
            sp.csr_array(stored, shape=(len(kkt), problem.size)),
            intercepts.reshape(len(kkt), *problem.loss.outputs),
            kkt,
            stopped=stopped,
        )


def _with_stepping_stones(problem: Problem, lams: Array, top: float) -> Array:
    """The lams, with others in any wide gap below `top`: a short path is quicker and surer than a leap."""
    if problem.convex and problem.size <= min(problem.design.shape[0], 100) and problem.loss.quadratic:
        return lams
    ratio = 0.6 if problem.convex else 0.9
    above = np.minimum(np.append(top, lams[:-1]), top)
    ends = lams if lams[-1] or problem.size >= problem.design.shape[0] else lams[:-1]
    stones = [lams]
    for gap in np.flatnonzero(ends < ratio * above[: len(ends)]):
        high, low = above[gap], max(lams[gap], 1e-5 * top)
        if low < high:
            stones.append(np.geomspace(high, low, int(np.log(low / high) / np.log(ratio)) + 2)[1:-1])
    return np.sort(np.concatenate(stones))[::-1].copy()
