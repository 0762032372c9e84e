"""Machine code on disk: one file for each kernel and signature, named after all that the code depends on.

Numba's own cache misses a change to a callee, an imported constant or an option, and fails on a damaged
file. Its index can also pair a signature with another's code if two processes write at once. Here there is
no index, a file appears whole or not at all, and one that fails its checksum counts as missing.
"""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from contextlib import suppress
from enum import EnumMeta
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import config, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from riata._numerics.jit.source import globals_used, is_kernel, names_used, reachable

SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")  # of Numba's config
CHECKSUM_BYTES = hashlib.sha256().digest_size
TICK = 0.01  # seconds of interpreting that one byte of a tally stands for


class KernelCache:
    """The files of one kernel. Numba's dispatcher calls `load_overload` and `save_overload`."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def holds(self, signature: tuple[Any, ...]) -> bool:
        return any(map(os.path.exists, self._code_files(signature)))

    def load_overload(self, signature: tuple[Any, ...], context: Any) -> Any:
        context.refresh()
        for file in self._code_files(signature):
            with suppress(OSError):
                content = file.read_bytes()
                checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if checksum == _checksum(file, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: tuple[Any, ...], compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        payload = serialize.dumps(compiled._reduce())
        for file in self._code_files(signature):
            with suppress(OSError):
                _write_atomically(file, _checksum(file, payload) + payload)
                self._remove_outdated(file.parent)
                return

    def seconds_interpreted(self) -> float:
        """The time that all processes have spent interpreting this kernel."""
        return TICK * sum(os.path.getsize(file) for file in self._tallies if os.path.isfile(file))

    def add_interpreted(self, ticks: int) -> None:
        """A tally is a file's length, since processes can append to it without a lock."""
        for file in self._tallies:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab") as tally:
                    tally.write(b"." * ticks)
                return

    @property
    def cache_path(self) -> str:
        return str(self._folders[0])

    @cached_property
    def _folders(self) -> list[Path]:
        """All are read, and the first that can be is written."""
        home = Path(inspect.getfile(self.kernel.py_func)).parent
        subfolder = f"{home.name}_{_digest(str(home))}"
        if config.CACHE_DIR:
            return [Path(config.CACHE_DIR, subfolder)]
        return [home / "__pycache__", Path(user_cache_dir("numba", appauthor=False), subfolder)]

    @cached_property
    def _prefix(self) -> str:
        """Names the kernel and its compiler."""
        function = self.kernel.py_func
        versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
        settings = [getattr(config, name) for name in SETTINGS]
        processor = self.kernel.targetctx.codegen().magic_tuple()
        compiler = _digest(function.__module__, function.__qualname__, versions, settings, processor)
        return f"{function.__name__.strip('<>')}-{compiler}"

    @cached_property
    def _stem(self) -> str:
        """Also names the source: of the kernel, of its callees, and of the code that compiles them."""
        return f"{self._prefix}-{_digest(_emitters(), *map(_describe_kernel, reachable(self.kernel)))}"

    @property
    def _tallies(self) -> list[Path]:
        return [folder / f"{self._stem}-interpreted.nbi" for folder in self._folders]

    def _code_files(self, signature: tuple[Any, ...]) -> list[Path]:
        name = f"{self._stem}-{_digest(*map(_describe_type, signature))}.nbc"
        return [folder / name for folder in self._folders]

    def _remove_outdated(self, folder: Path) -> None:
        for file in folder.glob(f"{self._prefix}-*"):
            if not file.name.startswith(self._stem):
                file.unlink(missing_ok=True)


def _write_atomically(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(file: Path, payload: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + payload).digest()


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


@cache
def _emitters() -> str:
    """A digest of the files of this package that decide what machine code a kernel becomes."""
    folder = Path(__file__).parent
    files = [folder / "compiler.py", *sorted(folder.glob("*_llvm.py"))]
    return _digest(*(file.read_bytes() for file in files))


def _describe_kernel(kernel: Any) -> Any:
    function = kernel.py_func
    names = names_used(function)
    used = globals_used(function)
    for name, value in list(used.items()):
        if isinstance(value, ModuleType) and value is not np:  # as in `module.CONSTANT`
            used[name] = {key: vars(value)[key] for key in names if key in vars(value)}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return _describe([function.__code__, function.__defaults__, closure, used, kernel.targetoptions])


def _describe(value: Any) -> Any:
    """Plain data that is the same in every process, and changes if the value does."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _describe(value.co_consts)
    if isinstance(value, dict):
        return _describe(list(value.items()))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), [_describe(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, EnumMeta):
        return repr(list(value))
    if is_kernel(value):
        return value.__module__, value.__qualname__
    if hasattr(value, "__name__"):  # a module, function or class
        return value.__name__, _describe(
            [getattr(value, key, None) for key in ("_fields", "_field_defaults")]
        )
    return repr(value)


def _describe_type(kind: Any) -> Any:
    """The name that Numba gives a named tuple's type leaves out its module and its fields."""
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class.__module__, kind.name, kind.fields, [*map(_describe_type, kind)]
    if isinstance(kind, types.BaseTuple):
        return [*map(_describe_type, kind)]
    return kind.name
