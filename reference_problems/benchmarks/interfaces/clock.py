"""Processor time, with a cap. Unlike the wall clock, it can rank calls on a busy machine."""

import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import event

BUDGET = 0.1  # seconds, within which a call is repeated
# Calls are timed by the thread's clock: while the cap is set, that of the process moves only at each tick.


class Timing(NamedTuple):
    seconds: float
    note: str = ""  # "over" the cap, "warned", or the name of an exception

    def __str__(self) -> str:
        if self.note == "over":
            return f">{1000 * self.seconds:.0f}"
        return f"{1000 * self.seconds:.2f}{'!' * bool(self.note)}" if self.seconds else self.note[:9]


def capped(prepare: Callable[[], Callable[[], Any]], cap: float) -> Timing:
    """The best time of the call that `prepare` returns, in a fork that ends once it has had `cap` seconds."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=lambda: theirs.send(_best(prepare, cap)))
    child.start()
    theirs.close()
    child.join()
    if child.exitcode == -signal.SIGPROF:
        return Timing(cap, "over")
    return Timing(0.0, "crashed") if child.exitcode else ours.recv()


def _best(prepare: Callable[[], Callable[[], Any]], cap: float) -> Timing:
    times: list[float] = []
    with (
        warnings.catch_warnings(record=True) as caught,
        event.install_listener(_Pause.EVENT, pause := _Pause()),
    ):
        try:
            signal.setitimer(signal.ITIMER_PROF, cap)
            call = prepare()
            while sum(times) < BUDGET and len(times) < 20:
                signal.setitimer(signal.ITIMER_PROF, cap)
                start = time.thread_time() - pause.spent
                call()
                times.append(time.thread_time() - pause.spent - start)
        except Exception as error:
            return Timing(0.0, type(error).__name__)
    return Timing(min(times), "warned" * any("Convergence" in each.category.__name__ for each in caught))


class _Pause(event.Listener):
    """Stops the clock while Numba compiles a kernel or loads it."""

    EVENT = "numba:compiler_lock"
    depth, spent = 0, 0.0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.left, self.since = signal.setitimer(signal.ITIMER_PROF, 0)[0], time.thread_time()

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.spent += time.thread_time() - self.since
            signal.setitimer(signal.ITIMER_PROF, self.left)
