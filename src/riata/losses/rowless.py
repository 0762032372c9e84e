"""A loss of no rows: enough to turn a linear predictor into a prediction."""

import numbers
from typing import Any

import numpy as np

from riata._common.times import Times
from riata.losses.base import Loss

LABELS = ("classes", "stratum_labels", "tasks", "parameter")  # collections, but not of rows
PREDICTING = ("mean", "classify", "outputs", "read_offset")


def without_rows(loss: Loss) -> Loss:
    """`loss` with only its numbers, text and labels, and whatever else a user's own `mean` reads.

    A class made inside a function cannot be pickled. It gives way to its parent, if that predicts for it.
    """
    empty = loss.take(np.zeros(0, np.intp))
    parent = next(kind for kind in type(loss).__mro__ if issubclass(kind, Loss) and not _is_local(kind))
    inherited = all(getattr(type(loss), name) is getattr(parent, name) for name in PREDICTING)
    bare = object.__new__(parent if inherited else type(loss))
    kept = {name: value for name, value in vars(empty).items() if name in LABELS or _is_plain(value)}
    vars(bare).update(kept, row_indexes={})
    while True:
        name = _missed_by_predictions(bare)
        if name not in vars(empty) or name in vars(bare):
            return bare
        setattr(bare, name, vars(empty)[name])


def _is_local(kind: type) -> bool:
    return "<locals>" in kind.__qualname__


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 0
    if isinstance(value, Times):
        return _is_plain(value.values)
    return value is None or isinstance(value, str | numbers.Number | np.generic)


def _missed_by_predictions(loss: Loss) -> Any:
    """The name of an attribute that `mean` or `classify` reads and the loss lacks, or None."""
    for predict in (loss.mean, loss.classify):
        try:
            with np.errstate(all="ignore"):
                predict(np.zeros((1, *loss.outputs)))
        except AttributeError as error:
            return error.name
        except (ValueError, IndexError):  # it has no classes, or a parameter that is yet to be estimated
            continue
    return None
