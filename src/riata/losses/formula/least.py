"""The least value of a smooth loss that is a sum over the entries of eta, by bisection on their slopes."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.losses.formula.rows import RowFunction

GROWTH = 16.0  # of the step, while a minimum is not yet bracketed
MAX_STEP = 1e12  # times the scale of y, or times 1 if that is larger
BISECTIONS = 36  # the error in the value is about the square of that in eta
MIN_FALL = 1e-6  # over the longest step, as a share of the whole fall, of a loss that has no least


class Least(NamedTuple):
    values: Array  # for each flat entry; -inf if it falls without limit
    levels_off: Array  # +1 or -1 if the slope is 0 far out in that direction, else 0


def least_by_entry(function: RowFunction, start: Array, scale: float) -> Least:
    """`start` is a flat eta at which the loss is finite."""
    initial = function.by_entry(start)
    way = -np.sign(initial.first)
    longest = MAX_STEP * max(scale, 1.0)
    least = before = initial.value
    low = np.zeros(len(start))
    slopes = abs(initial.first)  # at `low`
    high = np.where(way == 0, 0.0, np.inf)

    def narrow(step: Array) -> None:
        nonlocal least, low, high, slopes
        trial = function.by_entry(start + way * step)
        falls = (trial.first * way < 0) & (trial.value < np.inf)
        least = np.minimum(least, trial.value)
        low = np.where(falls, step, low)
        slopes = np.where(falls, abs(trial.first), slopes)
        low = np.where((trial.first == 0) & (trial.value < np.inf), step, low)  # a minimum itself
        high = np.where(falls, high, np.minimum(step, high))

    step = min(scale, 1.0) / GROWTH
    while step < longest and np.isinf(high).any():
        before = least
        narrow(np.where(np.isinf(high), step, low))
        step *= GROWTH
    endless = np.isinf(high)
    unbounded = endless & (before - least > MIN_FALL * (initial.value - least))
    high = np.where(endless, low, high)
    for _ in range(BISECTIONS):
        # By convexity the loss can fall no more than its slope times the width of the bracket.
        if np.sum(slopes * (high - low)) <= EPS * np.sum(abs(initial.value)):
            break
        narrow((low + high) / 2)
    far, back = (function.by_entry(start + sign * longest).first for sign in (1, -1))
    steepest = 1e-12 * np.fmin(np.fmax(abs(far), abs(back)), 1e12 * abs(initial.first))
    levels_off = (abs(far) < steepest) * 1.0 - (abs(back) < steepest)
    return Least(np.where(unbounded, -np.inf, least), np.where(unbounded, 0.0, levels_off))
