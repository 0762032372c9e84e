"""The keywords that every regression factory lists, and hands on to `Model`."""

from collections.abc import Mapping
from typing import Any

MODEL_OPTIONS = (
    "intercept",
    "standardize",
    "unpenalized",
    "categorical",
    "reference",
    "missing",
    "bounds",
    "constraints",
)


def model_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those keywords, out of a factory's `locals()`."""
    return {name: arguments[name] for name in MODEL_OPTIONS}
