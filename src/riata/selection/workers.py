"""Running independent fits side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from riata._common import checks
from riata._common.progress import progress_bar
from riata._numerics.threads import one_blas_thread
from riata.problem.declaration import Declaration
from riata.solvers.base import Settings, Solver

MIN_THREADED = 500_000  # entries of X; below this the solvers hold the GIL for most of their time
MAX_THREADED = 100_000_000  # entries of an X outside memory: each job copies columns of its own


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on threads, or on the backend that joblib is set to.

    Each job has one BLAS thread wherever it runs, so that its result is the same for any number of workers.
    """

    n_jobs: int | None = 1
    label: str | None = None  # of the progress bar, if one is wanted
    local: bool = False  # an X outside memory is never sent away; a Dask array spreads its own passes

    @classmethod
    def suited(
        cls, declaration: Declaration, solver: Solver, n_jobs: int | None, label: str | None
    ) -> "Workers":
        """`n_jobs` if given, else what joblib is set to, else a thread a core where that is quicker."""
        from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

        if n_jobs is not None and checks.count(n_jobs, "n_jobs", -1_000) == 0:
            raise ValueError("n_jobs must not be 0: give a count, or -1 for one a core")
        backend = get_active_backend(prefer="threads")[0]
        problem = declaration.problem
        streamed = problem.design.streamed
        entries = problem.design.shape[0] * problem.size
        threaded = streamed or isinstance(backend, ThreadingBackend | SequentialBackend)
        suitable = MIN_THREADED <= entries <= (MAX_THREADED if streamed else entries)
        # cvxpy holds the GIL; and inside another parallel loop the cores are taken.
        alone = threaded and (not suitable or solver.name != "fast" or backend.nesting_level > 0)
        return cls(n_jobs or get_active_backend()[1] or (1 if alone else -1), label, streamed)

    def run(self, task: Callable[..., Any], jobs: Sequence[Any], settings: Settings) -> list[Any]:
        """`task(job, settings)` for each job, in order. On Ctrl-C or an error, running solvers stop too."""
        results = []
        stop = _Stop(settings.advance)
        settings = replace(settings, advance=stop)
        bar = progress_bar(len(jobs), self.label or "", self.label is not None)
        with one_blas_thread(), bar as advance, closing(self._start(task, jobs, settings)) as outcomes:
            try:
                for outcome in outcomes:
                    results.append(outcome)
                    advance(1)
            finally:
                stop.requested = True
        return results

    def _start(self, task: Callable[..., Any], jobs: Sequence[Any], settings: Settings) -> Any:
        from joblib.parallel import Parallel, delayed, get_active_backend

        if self.n_jobs == 1:
            return (task(job, settings) for job in jobs)
        if not self.local and (client := getattr(get_active_backend()[0], "client", None)) is not None:
            from riata.selection.cluster import sent_once

            task = sent_once(client, task)
        parallel = Parallel(
            self.n_jobs, "threading" if self.local else None, prefer="threads", return_as="generator"
        )
        return parallel(delayed(_with_one_blas_thread)(task, job, settings) for job in jobs)


@dataclass
class _Stop:
    """Solvers report their progress to this. Only the main thread sees Ctrl-C; the rest hear of it here."""

    outer: Callable[[int], Any]
    requested: bool = False

    def __call__(self, count: int) -> None:
        self.outer(count)
        if self.requested:
            raise CancelledError


def _with_one_blas_thread(task: Callable[..., Any], job: Any, settings: Settings) -> Any:
    with one_blas_thread():
        return task(job, settings)
