"""How a result leaves its training rows out of a pickle."""

import copy
import dataclasses
from contextlib import suppress
from typing import Any, ClassVar, NoReturn, Self

import numpy as np


def refuse_without_rows() -> NoReturn:
    raise RuntimeError(
        "this needs the training data, which a pickled result does not hold: fit the Model again"
    )


class Withheld:
    """Stands in a pickle for something that held training rows. Any use of it says so."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle, copy and NumPy look for optional hooks
            raise AttributeError(name)
        refuse_without_rows()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse_without_rows()

    __len__ = __iter__ = __getitem__ = __array__ = _refuse


class Result:
    """A dataclass whose pickle holds its fields but the `withheld`, and of its caches only the `saved`.

    Copies, shallow or deep, are whole.
    """

    withheld: ClassVar[tuple[str, ...]] = ()  # fields that hold training rows
    saved: ClassVar[tuple[str, ...]] = ()  # cached properties that need the rows, but hold none

    def _saved_values(self) -> dict[str, Any]:
        """Those that do not apply, or whose X has been changed, are left out."""
        values = {}
        scratch = whole_copy(self)  # so that pickling caches nothing on the original
        for name, part in vars(self).items():
            if isinstance(part, Result):
                vars(scratch)[name] = whole_copy(part)
        for name in self.saved:
            with suppress(AttributeError, RuntimeError), np.errstate(all="ignore"):
                values[name] = getattr(scratch, name)
        return values

    def _fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields() | dict.fromkeys(self.withheld, Withheld()) | self._saved_values()

    def __copy__(self) -> Self:
        return whole_copy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return whole_copy(self, memo)


def whole_copy(original: Any, memo: dict[int, Any] | None = None) -> Any:
    """A copy that does not go through `__getstate__`: a deep one, given deepcopy's `memo`."""
    other = object.__new__(type(original))
    if memo is not None:
        memo[id(original)] = other
    vars(other).update(vars(original) if memo is None else copy.deepcopy(vars(original), memo))
    return other
