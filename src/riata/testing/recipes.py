"""From a few small choices to a whole model, so that a failure shrinks well and prints in one line."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, frozen
from riata.losses.base import Loss
from riata.model import Model
from riata.penalties.base import Penalty
from riata.testing import cases


class Example(Model):
    """A `Model` that also holds the data that it was made from, and a lam worth fitting it at.

    `Recipe.build` makes one, and the strategy `models` draws them.

    Attributes:
        X: The design. For a signal, its first column holds the positions.
        y: The response; for Cox, the times.
        weights: The row weights, or None.
        lam: `recipe.fraction` of the first lam of the default path.
        recipe: Rebuilds this model.

    Examples:
        >>> model = ri.testing.Recipe(n=10, p=3).build()
        >>> model.X.shape, model.fit(model.lam).certificate.ok
        ((10, 3), True)
    """

    X: Any
    y: Array
    weights: Array | None
    lam: float
    recipe: "Recipe"

    def __repr__(self) -> str:
        return f"{self.recipe!r}.build()"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:  # how Hypothesis reports it
        printer.text(repr(self))


@dataclass(frozen=True, repr=False)
class Recipe:
    """The few choices that make one model. The names are rows of the tables in `riata.testing.cases`.

    Args:
        loss: A name in `LOSSES`, or your own as `models` takes it.
        penalty: A name in `PENALTIES`, `FACTORIES` or `SIGNALS`. The last two ignore `option`, and a signal
            ignores `loss` too. Or your own.
        n: The number of rows, at least 3.
        p: The number of columns.
        design: The kind of X: a name in `DESIGNS`, `HARSH_DESIGNS` or `EXTREME_DESIGNS`.
        weights: The kind of row weights: "equal", "integer" or "uneven".
        option: A name in `OPTIONS`, which stands for keywords of `Model`.
        offset: Whether the loss has an offset.
        sparse: Whether X is a sparse array.
        fraction: The model's `lam`, over the first lam of its default path.
        seed: Chooses the data.
        constraints: As for `Model`. They take the place of those of `option`.

    Examples:
        >>> recipe = ri.testing.Recipe("poisson", "elastic-net", n=12, p=4)
        >>> recipe.build()
        Recipe(loss='poisson', penalty='elastic-net', n=12, p=4).build()
    """

    loss: Any = "gaussian"
    penalty: Any = "l1"
    n: int = 3
    p: int = 1
    design: str = "plain"
    weights: str = "equal"
    option: str = "default"
    offset: bool = False
    sparse: bool = False
    fraction: float = 0.5
    seed: int = 0
    constraints: Any = None

    def __repr__(self) -> str:
        changed = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return f"Recipe({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def data(self) -> tuple[Any, dict[str, Any]]:
        """X, and the loss's arguments that have an entry per row."""
        rng = np.random.default_rng(self.seed)
        X = np.round(rng.standard_normal((self.n, self.p)), 1)
        X = (cases.DESIGNS | cases.HARSH_DESIGNS | cases.EXTREME_DESIGNS)[self.design](X, rng)
        signal = (X - X.mean(axis=0))[:, :3] @ np.array([1, -1, 0.5])[: self.p]
        rows: dict[str, Any] = self._loss[0](signal / (signal.std() or 1.0), rng)
        rows["weights"] = cases.WEIGHTS[self.weights](self.n, rng)
        if self.offset:
            outputs = self._loss[1](**rows).outputs
            rows["offset"] = np.round(0.3 * rng.standard_normal((self.n, *outputs)), 2)
        return sp.csc_array(X) if self.sparse and self.penalty not in cases.SIGNALS else X, rows

    def model(self, X: Any, rows: dict[str, Any]) -> Model:
        """This recipe's model on any data, such as `data()` with its rows repeated.

        Args:
            X: The design.
            rows: The loss's arguments that have an entry per row, by name.
        """
        rng = np.random.default_rng(self.seed)
        if self.penalty in cases.SIGNALS:
            return cases.SIGNALS[self.penalty](rows["y"], X[:, 0], rows["weights"], rng)
        loss = self._loss[1](**rows)
        if self.penalty in cases.FACTORIES:
            return cases.FACTORIES[self.penalty][0](X, loss)
        if isinstance(self.penalty, str):
            penalty = cases.PENALTIES[self.penalty](self.p, rng)
        else:
            penalty = self.penalty if isinstance(self.penalty, Penalty) else self.penalty(self.p)
        own = {} if self.constraints is None else {"constraints": self.constraints}
        return Model(X, loss, penalty, **(cases.OPTIONS[self.option] | own))

    def build(self) -> Example:
        """The model. Degenerate data may raise a `ValueError`, such as `UnboundedError`."""
        X, rows = self.data()
        declaration = self.model(X, rows).declaration
        example = Example.of(declaration, declaration.fit_type)
        lam = self.fraction * float(example.grid()[0])
        y = rows.get("y", rows.get("time"))
        vars(example).update(X=X, y=y, weights=rows["weights"], lam=lam, recipe=self)
        return example

    @property
    def _loss(self) -> tuple[Callable[..., dict[str, Array]], Callable[..., Loss]]:
        """A function that draws the loss's per-row arguments, and one that makes the loss of them."""
        only = cases.FACTORIES[self.penalty][1] if self.penalty in cases.FACTORIES else None
        loss = "gaussian" if self.penalty in cases.SIGNALS else only or self.loss
        if isinstance(loss, str):
            return cases.LOSSES[loss]
        if isinstance(loss, Loss):
            return partial(_drawn_rows, loss), partial(_of_rows, loss)
        response, make = loss if isinstance(loss, tuple) else ("gaussian", loss)
        return cases.LOSSES[response][0], partial(_made, make)


def _made(make: Callable[..., Loss], **rows: Any) -> Loss:
    """A user's function gets the response by position, whatever it calls it."""
    response = [rows.pop(name) for name in ("y", "time", "event") if name in rows]
    return make(*response, **{name: value for name, value in rows.items() if value is not None})


def _drawn_rows(loss: Loss, signal: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Rows of a loss that has data, from each of its classes in turn, and then at random."""
    live = np.flatnonzero(loss.weights)
    strata = np.zeros(len(live)) if loss.fold_strata is None else loss.fold_strata[live]
    firsts = live[np.unique(strata, return_index=True)[1]]
    rows = np.append(firsts, rng.choice(live, len(signal)))[: len(signal)]
    return {"y": loss.y[rows], "rows": rows}


def _of_rows(loss: Loss, y: Array, rows: Array, weights: Any = None, offset: Any = None) -> Loss:
    taken = loss.take(rows)
    weights = np.ones(len(y)) if weights is None else weights.astype(float)
    return taken.replaced(weights=frozen(weights), offset=offset, frequencies=None, row_indexes={})
