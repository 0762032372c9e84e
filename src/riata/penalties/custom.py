"""Penalties and constraints that users write in cvxpy."""

from collections.abc import Callable
from typing import Any

from riata.penalties.term import Layout, Term


def constraint_terms(constraints: Callable[[Any], Any] | None, layout: Layout) -> list[Term]:
    if constraints is not None:
        raise NotImplementedError("constraints")
    return []
