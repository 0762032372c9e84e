"""Copies of what users hand to a model, their functions included, that later changes do not reach."""

import copy
import inspect
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, frozen

T = TypeVar("T")
INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def snapshot(value: T) -> T:
    """A deep copy in which each function is a `FrozenFunction`. What cannot be copied is shared."""
    return _Copier().entry(value)


class FrozenFunction:
    """A user's function, with its own copy of all that it captures. `owner` is the self of a method."""

    def __init__(self, fn: Callable[..., Any], owner: Any = None) -> None:
        self.fn = fn
        self.owner = owner
        self.first: tuple[Any, list[Array]] | None = None  # the arguments and result of a check

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.fn(*args, **keywords) if self.owner is None else self.fn(self.owner, *args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name not in ("__name__", "__code__"):
            raise AttributeError(name)
        return getattr(self.fn, name, type(self.fn).__name__ if name == "__name__" else None)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FrozenFunction":
        memo[id(self)] = other = FrozenFunction(self.fn)
        other.owner = copy.deepcopy(self.owner, memo)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # pickle alone would store the function's name, and lose the copy

        return _unpickled, (cloudpickle.dumps(self.fn),), {"owner": self.owner}


def _unpickled(fn: bytes) -> FrozenFunction:
    return FrozenFunction(pickle.loads(fn))


def check_unchanged(fn: Any, label: str, /, *args: Any, **keywords: Any) -> None:
    """Raise if a frozen function no longer gives what it did at the first check, whose arguments are kept."""
    if not isinstance(fn, FrozenFunction):
        return
    args, keywords = fn.first[0] if fn.first else (args, keywords)
    copies = (each.copy() if isinstance(each, np.ndarray) else each for each in args)
    numbers = list(_numbers(fn(*copies, **keywords)))
    fn.first = fn.first or ((args, keywords), numbers)
    if len(numbers) != len(fn.first[1]) or not all(map(_agree, numbers, fn.first[1])):
        raise ValueError(
            f"{label} has changed since the model was built: it reads something that cannot be copied, such "
            "as a file or random numbers. Compute that beforehand, and build a new model when it changes"
        )


def _agree(now: Array, before: Array) -> bool:
    """Not to the last digit, since a prox may iterate from where it last stopped."""
    size = np.max(abs(before), initial=0.0, where=np.isfinite(before))
    return now.shape == before.shape and np.allclose(now, before, 0, 1e-6 * size, equal_nan=True)


def _numbers(result: Any) -> Iterator[Array]:
    """The numbers in an array, or in cvxpy expressions and constraints."""
    if isinstance(result, list | tuple | Iterator):
        for part in result:
            yield from _numbers(part)
    elif hasattr(result, "parameters"):
        yield from _numbers([leaf.value for leaf in (*result.constants(), *result.parameters())])
    else:
        yield np.array(result.data if sp.issparse(result) else result) * 1.0


def is_users_own(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook or a project's own, rather than a library."""
    package = (module_name or "").partition(".")[0]
    if package == "riata" or package in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return package == "__main__" or not path.startswith(INSTALLED)


class _Copier:
    def __init__(self) -> None:
        self.memo: dict[int, Any] = {}  # as for `copy.deepcopy`

    def entry(self, value: Any) -> Any:
        """A copy of what riata is given, which it calls if it can be called."""
        if callable(value) and not isinstance(value, FrozenFunction) and not hasattr(value, "terms"):
            return FrozenFunction(self.copy(value))
        return self.copy(value, outermost=True)

    def copy(self, value: Any, outermost: bool = False) -> Any:
        """`outermost` holds for anything that no function has captured, and that pickle may meet."""
        if value is None or isinstance(value, str | int | float | type | ModuleType):
            return value
        if outermost and type(value) is np.ndarray and value.dtype != object:
            return value.copy() if value.flags.writeable else frozen(value.copy())
        if isinstance(value, FrozenFunction):
            return FrozenFunction(value.fn, self.copy(value.owner, outermost))
        if outermost and isinstance(value, FunctionType):
            return FrozenFunction(self.copy(value))
        if id(value) not in self.memo:
            self.memo[id(value)] = self._new(value, outermost)
            self.memo.setdefault(id(self.memo), []).append(value)  # so that its id is not used again
        return self.memo[id(value)]

    def _new(self, value: Any, outermost: bool) -> Any:
        kind: Any = type(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if kind is partial:
            return partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if kind is tuple:
            return tuple(self.copy(each, outermost) for each in value)
        if kind is list or kind is dict:
            self.memo[id(value)] = other = value.copy()
            for key in range(len(value)) if kind is list else value:
                other[key] = self.copy(value[key], outermost)
            return other
        if hasattr(value, "parameters") and kind.__module__.startswith("cvxpy"):
            self.memo |= {id(variable): variable for variable in value.variables()}  # they hold no data
        with suppress(TypeError, ValueError, RuntimeError, AttributeError, pickle.PickleError):
            plain = kind.__module__.startswith("riata.penalties") or kind is SimpleNamespace
            if hasattr(value, "__dict__") and (plain or is_users_own(kind.__module__)):
                return self._instance(value, outermost)
            return copy.deepcopy(value, self.memo)
        return value  # a lock or an open file, say

    def _instance(self, value: Any, outermost: bool) -> Any:
        """The copy takes over, as its own attributes, the data and methods of the user's classes."""
        self.memo[id(value)] = other = copy.copy(value)
        if other is value:  # as for a member of an Enum
            return value
        ours = type(value).__module__.startswith("riata.")
        own = {
            name: self.entry(each) if ours else self.copy(each, outermost)
            for name, each in vars(value).items()
        }
        for kind in (kind for kind in type(value).__mro__ if is_users_own(kind.__module__)):
            for name, each in vars(kind).items():
                if name.startswith(("__", "_abc_")) or inspect.getattr_static(value, name) is not each:
                    continue
                if isinstance(each, FunctionType):
                    own[name] = FrozenFunction(self.copy(each), other)
                elif not hasattr(each, "__get__"):
                    own[name] = self.copy(each, outermost)
        vars(other).update(own)
        return other

    def _function(self, fn: Any) -> Any:
        """A library's function keeps its module's globals; the user's has a copy of those that it names."""
        own = is_users_own(fn.__globals__.get("__name__"))
        if not (own or fn.__closure__):
            return fn
        names = set(_names(fn.__code__))
        space = fn.__globals__
        if own:
            space = {
                name: space[name] for name in ("__name__", "__package__", "__builtins__") if name in space
            }
        cells = tuple(CellType() for _ in fn.__closure__ or ())
        self.memo[id(fn)] = other = FunctionType(fn.__code__, space, fn.__name__, None, cells)
        other.__defaults__ = self.copy(fn.__defaults__)
        other.__kwdefaults__ = self.copy(fn.__kwdefaults__)
        vars(other).update(self.copy(vars(fn)))
        for name in names & fn.__globals__.keys() if own else ():
            space[name] = self._captured(fn.__globals__[name], names)
        for cell, old in zip(cells, fn.__closure__ or (), strict=True):
            with suppress(ValueError):  # the cell is still empty
                cell.cell_contents = self._captured(old.cell_contents, names)
        return other

    def _captured(self, value: Any, names: set[str]) -> Any:
        """A module of the user's settings gives way to a copy of the attributes that the function names."""
        if not (isinstance(value, ModuleType) and is_users_own(value.__name__)):
            return self.copy(value)
        named = {name: getattr(value, name) for name in names if hasattr(value, name)}
        return SimpleNamespace(**self.copy(named)) if named else value


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function, and those within it, may read."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
