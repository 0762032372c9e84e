"""The damped Newton loop: test the residual, take a direction, search along it, and notice a stall.

The caller's state is opaque here. It supplies the residual at a state, and the `Line` of its next step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal

from riata._numerics.line_search import Line, State, backtrack

PROGRESS = 0.9  # of the least residual so far: a step that ends below this has made progress
NEAR_ROUNDING = 1e-8  # a relative residual at which the gain in the objective, its square, is lost


@dataclass(slots=True)
class NewtonResult(Generic[State]):
    state: State  # the last one
    residual: float  # at that state
    steps: int
    status: Literal["converged", "stalled", "out of steps"]


def damped_newton(
    state: State,
    residual: Callable[[State], float],
    step: Callable[[State, float], Line[State] | None],
    *,
    tol: float,
    max_steps: int,
    patience: int = 1,
    early_patience: int = 0,
    progress: float = PROGRESS,
    adapt: Callable[[State, float], State] | None = None,
) -> NewtonResult[State]:
    """Step from `state` until `residual(state) <= tol`.

    `residual` is called once at each iterate, and then `step(state, residual)`, which returns None if it has
    no direction of descent. The loop stalls after `patience` steps in a row that lower neither the residual
    nor, by more than rounding, the objective. Until the residual has been below NEAR_ROUNDING, it allows
    `early_patience` such steps, if that is more.

    `adapt(state, length)` follows each line search, to tune a damping or to finish the new state. A search
    that fails has length 0. With no `adapt` it stalls the loop, which would only repeat it.
    """
    least_residual = math.inf
    descended = True
    idle_steps = 0
    steps = 0
    while True:
        error = residual(state)
        if error <= tol:
            return NewtonResult(state, error, steps, "converged")
        if steps >= max_steps:
            return NewtonResult(state, error, steps, "out of steps")
        idle_steps = 0 if descended or error < progress * least_residual else idle_steps + 1
        least_residual = min(least_residual, error)

        allowed = patience if least_residual <= NEAR_ROUNDING else max(patience, early_patience)
        line = step(state, error) if idle_steps < allowed else None
        if line is None:
            break
        accepted = backtrack(line)
        if accepted:
            state = accepted.state
        if adapt:
            state = adapt(state, accepted.length if accepted else 0.0)
        elif not accepted:
            break
        descended = accepted is not None and accepted.value < line.value - line.rounding
        steps += 1
    return NewtonResult(state, error, steps, "stalled")
