"""Running independent fits side by side."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from riata.progress import progress_bar

_lock = threading.Lock()
_holders = 0
_limit: Any = None


def run_all(
    task: Callable[..., Any], jobs: Sequence[Any], n_jobs: int | None, label: str, shown: bool
) -> list[Any]:
    """`task(*job)` for each job, in order: on threads, or on the backend that joblib is set to."""
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=-1 if n_jobs is None else n_jobs, prefer="threads", return_as="generator")
    results = []
    with one_blas_thread(), progress_bar(len(jobs), label, shown) as advance:
        for result in parallel(delayed(task)(*job) for job in jobs):
            results.append(result)
            advance(1)
    return results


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
