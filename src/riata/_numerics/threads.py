"""Sharing the cores between BLAS and threads of our own.

BLAS shares out thin products poorly, and its idle threads spin on the cores that our kernels would use, or
that the other BLAS would, as NumPy and SciPy each bring one. So within `own_threads` each is held to one
thread, and we use as many as it was allowed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit.dispatch import always_compiled

MIN_PIECE = 3e6  # multiplications, or their worth in time: less does not repay waking a thread
HEAD_START = 1.5e6  # multiplications that the caller does while a worker wakes and reports
LARGE = 1e9  # multiplications, beside which it costs nothing to start or stop threads
MAX_THREADS = 16  # each may hold a block and its product
ALIGNED = 16  # pieces begin at multiples of this

Result = TypeVar("Result")


class _ThreadTeam(NamedTuple):
    """The worker threads of one calling thread."""

    pool: ThreadPoolExecutor | None = None
    threads: int = 1  # the caller included
    blas_limit: ExitStack | None = None  # holds BLAS to one thread while there is a pool


class _ThreadState(threading.local):
    workers = _ThreadTeam()


_state = _ThreadState()
_lock = threading.Lock()


def in_pieces(task: Callable[[slice], Result], length: int, work: float) -> list[Result]:
    """`task` on consecutive slices of range(length): side by side within `own_threads`, else on the whole."""
    count = min(_state.workers.threads, int(work / MIN_PIECE), length // ALIGNED)
    if count < 2:
        return [task(slice(0, length))]
    lead = int(length * min(HEAD_START / work, 0.25))  # the caller's extra share
    starts = {(lead + (length - lead) * i // count) // ALIGNED * ALIGNED for i in range(1, count)}
    return side_by_side([partial(task, slice(*ends)) for ends in pairwise([0, *sorted(starts), length])])


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """The result of each task. Within `own_threads`, workers take all but the first."""
    pool = _state.workers.pool
    if pool is None:
        return [task() for task in tasks]
    errors = np.geterr()

    def on_worker(task: Callable[[], Result]) -> Result:
        with np.errstate(**errors), one_blas_thread(), always_compiled():
            return task()

    waiting = [(task, pool.submit(on_worker, task)) for task in tasks[1:]]
    # On a busy machine a worker may not have begun: take its task back rather than wait.
    with always_compiled():
        return [tasks[0](), *(task() if future.cancel() else future.result() for task, future in waiting)]


def summed(product: Callable[[slice], Array], length: int, step: int, entries: int) -> Array:
    """The sum of the products, each of so many `entries`, of slices of range(length) at most `step` long."""

    def total(piece: slice) -> Array:
        starts = range(piece.start, piece.stop, step)
        return reduce(iadd, (product(slice(start, min(start + step, piece.stop))) for start in starts))

    work = length * entries
    with own_threads(work >= LARGE):
        if length >= _state.workers.threads * entries**0.5:
            return reduce(iadd, in_pieces(total, length, work))
    with blas_threads() if work >= LARGE else nullcontext():  # a total for each thread would be too large
        return total(slice(0, length))


@contextmanager
def own_threads(wanted: bool = True) -> Iterator[None]:
    """Let `in_pieces` use the cores that BLAS is allowed. No thread outlives the block."""
    allowed = _blas().info() if wanted and _state.workers.pool is None else []
    # Some solvers bring a serial BLAS of their own, so the least count says nothing.
    count = min(max((library["num_threads"] for library in allowed), default=1), MAX_THREADS)
    if count < 2:
        yield
        return
    with ExitStack() as limit, ThreadPoolExecutor(count - 1) as pool:
        limit.enter_context(one_blas_thread())
        try:
            _state.workers = _ThreadTeam(pool, count, limit)
            yield
        finally:
            _state.workers = _ThreadTeam()


@contextmanager
def blas_threads() -> Iterator[None]:
    """Within `own_threads`, give the cores back to BLAS for a while."""
    workers = _state.workers
    limit = workers.blas_limit
    if limit is None:
        yield
        return
    try:
        _state.workers = _ThreadTeam()
        limit.close()
        yield
    finally:
        _state.workers = workers
        limit.enter_context(one_blas_thread())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold each BLAS to one thread, and put back only what this block itself changed.

    A limit is the thread's in some libraries and the process's in others. There, since threadpoolctl 3.8,
    only the thread that set a limit can lift it, and others' attempts to set one do nothing. So a block that
    finds a library at one thread, or fails to limit it, leaves it alone.
    """
    limits = ExitStack()
    try:
        with _lock:
            for library in _blas().lib_controllers:
                if (library.num_threads or 1) > 1:
                    with ExitStack() as attempt:
                        attempt.enter_context(_blas().select(filepath=library.filepath).limit(limits=1))
                        if library.num_threads == 1:
                            limits.push(attempt.pop_all())
        yield
    finally:
        with _lock:
            limits.close()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
