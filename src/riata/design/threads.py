"""Sharing the cores between BLAS and threads of our own."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from operator import iadd
from typing import Any

from riata.arrays import Array

LEAST_SHARED = 1e9  # multiplications
MOST_THREADS = 16  # each holds a block and its product

_lock = threading.Lock()
_holders = 0
_limit: Any = None


def summed(product: Callable[[int], Array], parts: Sequence[int], work: float) -> Array:
    """The sum of the parts' products, in order. BLAS shares out a tall Gram matrix poorly, so threads do."""
    allowed = [] if work < LEAST_SHARED else _controller().select(user_api="blas").info()
    count = min(
        min((library["num_threads"] for library in allowed), default=1), len(parts) // 2, MOST_THREADS
    )
    if count < 2:
        return reduce(iadd, map(product, parts))
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        return reduce(iadd, pool.map(product, parts))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first caller in sets it and the last one out lifts it."""
    global _holders, _limit
    with _lock:
        if _holders == 0:
            _limit = _controller().limit(limits=1, user_api="blas")
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.restore_original_limits()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
