"""Rows are matched by position, so pandas objects that come together must share one index."""

from typing import Any


def check_aligned(indexes: dict[str, Any]) -> None:
    """Raise ValueError unless each argument's index, if not None, equals the first."""
    given = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in given[1:]:
        if not index.equals(given[0][1]):
            raise ValueError(
                f"the index of {name} disagrees with the index of {given[0][0]}; align them, or pass arrays"
            )
