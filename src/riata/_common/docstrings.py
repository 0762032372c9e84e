"""Parameters that several functions share are described once, and shown in the help of each."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

ARGS_SECTION = re.compile(r"^Args:\n((?: {4}.*\n)+)", re.MULTILINE)
ARGS_ENTRY = re.compile(r"^ {4}\**(\w+): .*\n(?: {8}.*\n)*", re.MULTILINE)


def described_args(source: Any) -> dict[str, str]:
    """The lines of each entry in the Args section of a docstring, by the parameter's name."""
    section = ARGS_SECTION.search(f"{inspect.getdoc(source)}\n")
    return {entry[1]: entry[0] for entry in ARGS_ENTRY.finditer(section[1])} if section else {}


def inherits_args(*sources: Any) -> Callable[[Function], Function]:
    """Complete a function's Args section from those of `sources`, of which the first to have an entry wins.

    help() shows the result, and so does the manual, through docs/inherited_args.py.
    """

    def complete(function: Function) -> Function:
        entries: dict[str, str] = {}
        for source in (function, *sources):
            entries = described_args(source) | entries
        section = "Args:\n" + "".join(
            entries.get(name, "") for name in inspect.signature(function).parameters
        )
        if function.__doc__:  # python -OO strips them
            function.__doc__ = ARGS_SECTION.sub(lambda _: section, f"{inspect.getdoc(function)}\n", count=1)
        return function

    return complete
