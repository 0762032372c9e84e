"""Hypothesis strategies for models."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from hypothesis import assume, reject
from hypothesis import strategies as st

from riata._common import checks
from riata._common.errors import InfeasibleError, UnboundedError
from riata.losses.base import Loss
from riata.penalties.base import Penalty
from riata.testing import cases
from riata.testing.recipes import Example, Recipe

Names = str | Sequence[str]
Parts = Any  # a name or a user's own loss or penalty, or a list of them


def choices(
    losses: Parts = ("gaussian", "logistic", "poisson"),
    penalties: Parts = ("l1", "elastic-net", "group"),
    *,
    options: Names = ("default", "standardize"),
    constraints: Callable[[Any], Any] | None = None,
    weights: Names = "all",
    offset: bool = False,
    sparse: bool = False,
    harsh: bool = False,
    rows: tuple[int, int] = (3, 25),
    columns: tuple[int, int] = (1, 12),
) -> dict[str, Sequence[Any]]:
    """What each field of a `Recipe` may be, the simplest first. The arguments are those of `models`."""
    return {
        "loss": _named(losses, "losses", cases.LOSSES),
        "penalty": _named(penalties, "penalties", [*cases.PENALTIES, *cases.FACTORIES, *cases.SIGNALS]),
        "n": range(checks.count(rows[0], "the least of rows", 3), rows[1] + 1),
        "p": range(checks.count(columns[0], "the least of columns"), columns[1] + 1),
        "design": [*cases.DESIGNS, *(cases.HARSH_DESIGNS if harsh else ())],
        "weights": _named(weights, "weights", cases.WEIGHTS),
        "option": _named(options, "options", cases.OPTIONS),
        "offset": [False, True][: 1 + offset],
        "sparse": [False, True][: 1 + sparse],
        "fraction": [0.5, 0.1, 0.9, 0.3, 0.03, *((1e-3, 1e-4, 1.0, 1.5) if harsh else ())],
        "seed": range(10_000),
        **({} if constraints is None else {"constraints": [constraints]}),
    }


def _named(parts: Parts, argument: str, table: Collection[str]) -> list[Any]:
    """The names, checked. A loss or a penalty may be the user's own instead."""
    if isinstance(parts, str) and parts == "all":
        return list(table)
    is_pair = isinstance(parts, tuple) and len(parts) == 2 and callable(parts[1]) and argument == "losses"
    listed = (
        list(parts) if isinstance(parts, Collection) and not (isinstance(parts, str) or is_pair) else [parts]
    )
    own = {"losses": (Loss, tuple), "penalties": (Penalty,)}.get(argument)
    for part in listed:
        if own is None or not (callable(part) or isinstance(part, own)):
            checks.choice(part, argument, table)
        elif isinstance(part, tuple):
            checks.choice(part[0], "the first of a pair in losses", table)
    return listed


def recipes(
    losses: Parts = ("gaussian", "logistic", "poisson"),
    penalties: Parts = ("l1", "elastic-net", "group"),
    *,
    options: Names = ("default", "standardize"),
    constraints: Callable[[Any], Any] | None = None,
    weights: Names = "all",
    offset: bool = False,
    sparse: bool = False,
    harsh: bool = False,
    rows: tuple[int, int] = (3, 25),
    columns: tuple[int, int] = (1, 12),
) -> st.SearchStrategy[Recipe]:
    """A Hypothesis strategy for `Recipe`s: small models, not yet built, that a test may alter.

    Args:
        losses: A name from `riata.testing.cases.LOSSES`, several, or "all". Or your own: a `Loss` class or
            any function of `(y, weights=, offset=)`, which is given a real response; a pair such as
            `("poisson", MyLoss)`, for that loss's response; or a `Loss` with data, whose rows are resampled.
        penalties: Likewise from the tables `PENALTIES`, `FACTORIES` and `SIGNALS`. Or your own: a `Penalty`,
            or a function from the number of columns to one.
        constraints: A function from the cvxpy coefficients to a list of constraints, for every model.
        options: Likewise from `OPTIONS`, which holds sets of keywords of `Model`.
        weights: Likewise from `WEIGHTS`. "equal" gives only unweighted models.
        offset: Whether some have an offset.
        sparse: Whether some have a sparse X.
        harsh: Whether to add nearly singular and badly scaled designs, and extreme values of lam.
        rows: The least and the most rows.
        columns: The least and the most columns.

    Examples:
        >>> from hypothesis import given, settings
        >>> @settings(max_examples=3, deadline=None, database=None)
        ... @given(ri.testing.recipes("poisson", "l1", rows=(5, 8)))
        ... def test(recipe):
        ...     X, rows = recipe.data()
        ...     assert len(X) == len(rows["y"]) == recipe.n
        >>> test()
    """
    fields = choices(
        losses,
        penalties,
        options=options,
        constraints=constraints,
        weights=weights,
        offset=offset,
        sparse=sparse,
        harsh=harsh,
        rows=rows,
        columns=columns,
    )
    return st.builds(Recipe, **{field: st.sampled_from(values) for field, values in fields.items()})


def models(
    losses: Parts = ("gaussian", "logistic", "poisson"),
    penalties: Parts = ("l1", "elastic-net", "group"),
    *,
    options: Names = ("default", "standardize"),
    constraints: Callable[[Any], Any] | None = None,
    weights: Names = "all",
    offset: bool = False,
    sparse: bool = False,
    harsh: bool = False,
    rows: tuple[int, int] = (3, 25),
    columns: tuple[int, int] = (1, 12),
) -> st.SearchStrategy[Example]:
    """A Hypothesis strategy for `Example`s: small `Model`s that also have `X`, `y`, `weights` and `lam`.

    They include ill-conditioned, tied, duplicated, dependent, wide and weighted ones, and shrink towards
    three rows and one column. Each has a finite solution, and a `lam_max` that is not 0.

    Args:
        losses: A name from `riata.testing.cases.LOSSES`, several, or "all". Or your own: a `Loss` class or
            any function of `(y, weights=, offset=)`, which is given a real response; a pair such as
            `("poisson", MyLoss)`, for that loss's response; or a `Loss` with data, whose rows are resampled.
        penalties: Likewise from the tables `PENALTIES`, `FACTORIES` and `SIGNALS`. Or your own: a `Penalty`,
            or a function from the number of columns to one.
        constraints: A function from the cvxpy coefficients to a list of constraints, for every model.
        options: Likewise from `OPTIONS`, which holds sets of keywords of `Model`.
        weights: Likewise from `WEIGHTS`. "equal" gives only unweighted models.
        offset: Whether some have an offset.
        sparse: Whether some have a sparse X.
        harsh: Whether to add nearly singular and badly scaled designs, and extreme values of lam.
        rows: The least and the most rows.
        columns: The least and the most columns.

    Examples:
        >>> from hypothesis import HealthCheck, given, settings
        >>> @settings(max_examples=3, deadline=None, database=None, suppress_health_check=list(HealthCheck))
        ... @given(ri.testing.models("gaussian", "l1"))
        ... def test(model):
        ...     assert model.fit(model.lam).certificate.ok
        >>> test()
    """
    drawn = recipes(
        losses,
        penalties,
        options=options,
        constraints=constraints,
        weights=weights,
        offset=offset,
        sparse=sparse,
        harsh=harsh,
        rows=rows,
        columns=columns,
    )
    return drawn.map(_built)


def _built(recipe: Recipe) -> Example:
    try:
        example = recipe.build()
    except (UnboundedError, InfeasibleError):
        reject()
    assume(example.lam_max != 0)
    return example
