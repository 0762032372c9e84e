"""Makes `problem.solve(method="riata")` work, whichever of riata and cvxpy is imported first."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def register() -> None:
    """Register with cvxpy now if it is loaded, and otherwise as soon as it is."""
    if "cvxpy" in sys.modules:
        _add_method(sys.modules["cvxpy"])
    else:
        sys.meta_path.insert(0, _AfterCvxpy)


def _add_method(cvxpy: ModuleType) -> None:
    cvxpy.Problem.register_solve("riata", _solve)


def _solve(problem: Any, **options: Any) -> float:
    from riata.recognition.route import solve

    return solve(problem, **options)


class _AfterCvxpy:
    """An import finder that finds only cvxpy, in the usual way, and adds one step to its loading."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = sys.meta_path[sys.meta_path.index(_AfterCvxpy) + 1 :] if name == "cvxpy" else []
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                _add_method(module)

            spec.loader.exec_module = load_and_register
        return spec
