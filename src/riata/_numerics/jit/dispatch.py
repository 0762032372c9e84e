"""What happens when a kernel is called with types for which this process has no machine code.

1. If the cache holds the code, it is loaded.
2. If all arrays so far were small, the kernel is interpreted, until that has taken about as long as compiling
   would. The time adds up over processes, so that small work, if repeated, also ends up compiled.
3. Otherwise it is compiled. A call that runs out of time is undone, and made again.

Once it has the code, Numba's dispatcher, which is written in C, does not come here.
"""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import OmittedArg
from numba.core.registry import CPUDispatcher

from riata._numerics.jit.cache import TICK, KernelCache
from riata._numerics.jit.compiler import Callee
from riata._numerics.jit.interpreter import InterpretedKernel, arrays_in
from riata._numerics.jit.source import reachable

ALWAYS_COMPILE = "RIATA_ALWAYS_COMPILE"  # an environment variable: 1 skips step 2
MAX_ENTRIES = 250_000  # of an array: one interpreted pass over more takes as long as compiling the pass
MIN_COMPILE_SECONDS = 0.3  # what the shortest kernel takes to compile
SECONDS_PER_BYTE = 2e-4  # and what each byte of bytecode adds, its callees' included
MAX_SECONDS = 3.0  # of interpreting one kernel: past this the work is not small
NOTICE_SECONDS = 1.0  # of compiling, after which the user is told
NOTICE = "riata: compiling solvers for first use (`python -m riata --compile` does it ahead of time)"

_interpreting_allowed = ContextVar("interpreting_allowed", default=True)


@contextmanager
def always_compiled() -> Iterator[None]:
    """Interpret nothing on this thread. A call cannot be undone if threads share its output."""
    token = _interpreting_allowed.set(False)
    try:
        yield
    finally:
        _interpreting_allowed.reset(token)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that the garbage collector would add a fifth to its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Kernel(CPUDispatcher):
    """A function that is loaded, interpreted or compiled, as above."""

    large_work_seen = False  # by any kernel of this process, whose small arrays are then parts of large work

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, locals={}, targetoptions=options)
        self.interpreted = InterpretedKernel(function)
        self._cache = KernelCache(self)
        self._uncached: set[tuple[Any, ...]] = set()  # signatures that the cache was found to lack
        self._seconds = 0.0  # spent by this process interpreting it

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    def __reduce__(self) -> str:
        return self.__qualname__

    def _compile_for_args(self, *args: Any) -> Callable[..., Any]:
        """Numba's hook: returns what to call with these arguments."""
        if any(array.size > MAX_ENTRIES for array in arrays_in(args)):
            Kernel.large_work_seen = True
        if not Kernel.large_work_seen and self._may_interpret(args):
            return self._interpret
        return self._machine_code(args)

    def _may_interpret(self, args: tuple[Any, ...]) -> bool:
        if os.environ.get(ALWAYS_COMPILE) == "1" or not _interpreting_allowed.get():
            return False
        signature = tuple(
            types.Omitted(arg.value) if isinstance(arg, OmittedArg) else self.typeof_pyval(arg)
            for arg in args
        )
        if signature not in self._uncached and self._cache.holds(signature):
            return False
        self._uncached.add(signature)
        return self._seconds_left() > 0

    def _interpret(self, *args: Any) -> Any:
        values = tuple(arg.value if isinstance(arg, OmittedArg) else arg for arg in args)
        start = time.thread_time()
        try:
            # Out of time, or Python refuses what machine code allows. A true error is raised again below.
            with suppress(Exception):
                return self.interpreted.call_within(self._seconds_left(), values)
        finally:
            self._charge(time.thread_time() - start)
        return self._machine_code(args)(*args)

    def _machine_code(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        with global_compiler_lock, _collector_paused():
            misses = self._cache_misses.total()
            _notice.start = time.monotonic()
            try:
                return super()._compile_for_args(*args)
            finally:
                if self._cache_misses.total() > misses:
                    _notice.show_if_due()
                    _notice.seconds += time.monotonic() - _notice.start
                _notice.start = None

    def _charge(self, seconds: float) -> None:
        ticks = int((self._seconds + seconds) / TICK) - int(self._seconds / TICK)
        self._seconds += seconds
        if ticks:
            self._cache.add_interpreted(ticks)

    def _seconds_left(self) -> float:
        return self._allowance - self._seconds

    @cached_property
    def _allowance(self) -> float:
        """The seconds for which this process may interpret the kernel."""
        size = sum(len(kernel.py_func.__code__.co_code) for kernel in reachable(self))
        compile_seconds = MIN_COMPILE_SECONDS + SECONDS_PER_BYTE * size
        return min(compile_seconds, MAX_SECONDS) - self._cache.seconds_interpreted()

    @cached_property
    def _callee(self) -> Callee:
        return Callee(self.py_func, self.targetoptions, _notice.show_if_due)


class _CompileNotice:
    """Tells the user, once, why a call is slow. Numba's compiler lock guards it."""

    seconds = 0.0  # spent on kernels that are finished
    start: float | None = None  # when the present one began
    shown = False

    def show_if_due(self) -> None:
        if self.shown or self.start is None or sys.stderr is None:
            return
        if self.seconds + time.monotonic() - self.start > NOTICE_SECONDS:
            self.shown = True
            print(NOTICE, file=sys.stderr, flush=True)


_notice = _CompileNotice()
