"""Makes `problem.solve(method="riata")` work, whichever of riata and cvxpy is imported first."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import dropwhile
from types import ModuleType
from typing import Any


def register() -> None:
    """Register with cvxpy now if it is loaded, and otherwise as soon as it is."""
    _remove_finder()
    if "cvxpy" in sys.modules:
        _add_method(import_module("cvxpy"))  # which waits, if another thread is still loading it
    else:
        sys.meta_path.insert(0, _AfterCvxpy)


def _remove_finder() -> None:
    """By name, so as to find one from before a reload. An import under way keeps the list that it has."""
    if any(map(_is_ours, sys.meta_path)):
        sys.meta_path = [finder for finder in sys.meta_path if not _is_ours(finder)]


def _is_ours(finder: Any) -> bool:
    return getattr(finder, "__module__", None) == __name__


def _add_method(cvxpy: ModuleType) -> None:
    cvxpy.Problem.register_solve("riata", _solve)


def _solve(problem: Any, *args: Any, **options: Any) -> float:
    from riata.interop.recognition.route import solve

    return solve(problem, *args, **options)


class _AfterCvxpy:
    """An import finder that finds only cvxpy, in the usual way, and lends it a loader."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "cvxpy":
            return None
        others = list(dropwhile(lambda finder: not _is_ours(finder), sys.meta_path))[1:]
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _RegisteringLoader(spec)
        return spec


class _RegisteringLoader:
    """Hands cvxpy back to its own loader, registers the method, and removes the finder."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        _add_method(module)
        _remove_finder()
