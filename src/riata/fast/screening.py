"""Checking a batch of solutions over all columns, and choosing the next working set from what that shows.

A coefficient at zero whose gradient is below its threshold has a residual of exactly zero. So the check asks
the design only for the columns whose gradient comes near it: the suspects.
"""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Array
from riata.fast.coordinates import Selection
from riata.fast.newton import Trail
from riata.fast.working_set import WorkingSet

SUSPECT = 0.7  # of the threshold
MARGIN = 1.08  # on a predicted gradient


@dataclass(frozen=True, eq=False)
class Checked:
    """A trail on `selection`, which lists the `inside` coordinates of the working set and then the suspects."""

    selection: Selection
    inside: int
    trail: Trail
    violations: Array

    def on(self, places: Array) -> Trail:
        trail = self.trail
        return Trail(trail.lams, trail.coefs.take(places, axis=1), trail.gradients.take(places, axis=1))


def check(work: WorkingSet, lams: Array, coefs: Array, gradients: Array | None = None) -> Checked:
    """`gradients` may be given if the working set is complete."""
    selection = work.selection
    if work.complete:
        gradients = work.gradient(coefs) if gradients is None else gradients
    else:
        per_row = work.problem.loss.gradient(work.eta(coefs))
        selection, gradients = _suspects(work, lams, per_row)
        coefs = np.concatenate([coefs, np.zeros((len(lams), selection.size - work.size))], axis=1)
    violations = np.abs(selection.residuals(lams, coefs, gradients))
    return Checked(selection, work.size, Trail(lams, coefs, gradients), violations)


def _suspects(work: WorkingSet, lams: Array, per_row: Array) -> tuple[Selection, Array]:
    problem, width = work.problem, work.problem.width
    blocks, count = problem.blocks, len(lams)
    # threshold(lam) >= share * threshold(lams[0]), where share = lam / lams[0]
    floors = blocks.l1.at(lams[0]) + blocks.folded.at(lams[0]) if blocks.has_folded else blocks.l1.at(lams[0])
    floors[work.index] = floors[blocks.members] = 0
    floors *= 2 * work.size < problem.size  # with most columns in, few are worth leaving out
    shares = lams / lams[0] if lams[0] else np.ones(count)
    by_output = per_row.reshape(count, -1, width).swapaxes(1, 2).reshape(count * width, -1)
    floors = floors if width == 1 else floors.reshape(-1, width).min(axis=1)
    columns, products = problem.design.large_products(by_output, np.repeat(SUSPECT * shares, width), floors)

    found = columns if width == 1 else (columns * width + np.arange(width)[:, None]).ravel()
    outside = np.zeros(problem.size, bool)
    outside[found] = True
    outside[work.index] = False
    index = np.concatenate([work.index, in_group_order(work, outside)])
    place = np.empty(problem.size, np.intp)
    place[found] = np.arange(len(found))
    gradients = products.reshape(count, -1).take(place[index], axis=1)
    if problem.intercept:
        gradients = np.concatenate([by_output.sum(axis=1).reshape(count, width), gradients], axis=1)
    return Selection(work.coordinates, np.concatenate([work.coordinates.intercepts, index])), gradients


def in_group_order(work: WorkingSet, chosen: Array) -> Array:
    """The flat coefficients in a mask, with the members of each group together."""
    blocks = work.problem.blocks
    if not blocks.has_groups:
        return np.flatnonzero(chosen)
    return np.concatenate([blocks.members[chosen[blocks.members]], np.flatnonzero(chosen & ~blocks.grouped)])


def wanted(checked: Checked, solved: int, lam: float, most: int) -> Array:
    """A mask of the coordinates likely to be non-zero from row `solved` of the trail down to `lam`.

    It has the present non-zeros, and about `most` of the zeros outside the working set.
    """
    selection, trail = checked.selection, checked.trail
    lams, last = trail.lams, trail.gradients[-1]
    earlier = max(len(lams) - 4, 0)
    if lam < lams[-1] < lams[earlier] < np.inf:
        last = last + (last - trail.gradients[earlier]) * min(
            (lams[-1] - lam) / (lams[earlier] - lams[-1]), 10
        )
    scores = np.abs(selection.residuals(np.array([lam]), np.zeros((1, selection.size)), MARGIN * last[None]))[
        0
    ]
    if solved < len(lams):
        found = checked.violations[solved:].max(axis=0)
        scores = np.where(found > 0, found + scores.max(), scores)
    scores[trail.coefs[max(solved - 3, 0) :].any(axis=0)] = np.inf
    scores[: len(selection.coordinates.intercepts)] = np.inf
    blocks = selection.blocks
    if blocks.has_groups:
        scores[blocks.members] = blocks.group_norms(scores)[blocks.group_of]
    chosen, outside = scores > 0, scores[checked.inside :]
    if np.count_nonzero(chosen[checked.inside :]) > most:
        chosen[checked.inside :] = outside >= np.partition(outside, -most)[-most]
    return chosen
