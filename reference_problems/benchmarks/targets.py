"""The promises of time and memory that are no race with a peer. Each function yields rows of a table."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import riata as ri

from . import solvers
from .cliffs import CLIFFS, million
from .rows import Row, warm
from .thresholds import thresholds
from .worker import best_time, measured, resident, timed
from .workloads import signal, simulated


def start_up() -> Iterator[Row]:
    script = "import numpy as np, riata as ri; X = np.random.rand(50, 10); ri.lasso(X, X[:, 0]).path()"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "RIATA_ALWAYS_COMPILE": "0"}
        call = partial(subprocess.run, [sys.executable, "-c", script], env=env, check=True)
        yield Row("New process, import and a small path: first time ever", timed(call)[1], " s", 4)
        yield Row("New process, import and a small path: again", best_time(call), " s", 2)


def path_memory() -> Iterator[Row]:
    task = simulated("gaussian", 500, 20_000)
    (call := lambda: ri.lasso(task.X, task.y).path(progress=False))()
    yield Row(
        "Extra memory of a 500 x 20,000 path, over X's", measured(call)[2] * 1e6 / task.X.nbytes, "x", 1
    )


def frames() -> Iterator[Row]:
    import pandas as pd
    import polars as pl

    task = simulated("gaussian", 100_000, 50)
    X, y, names = task.X, task.y, [f"x{j}" for j in range(50)]
    arrays = warm(lambda: ri.lasso(X, y).path())
    for kind, frame in {"pandas": pd.DataFrame(X, columns=names), "Polars": pl.DataFrame(X, names)}.items():
        seconds = warm(lambda frame=frame: ri.lasso(frame, y).path())
        yield Row(f"A 100,000 x 50 path from a {kind} frame, over arrays", seconds / arrays, "x", 1.2)
    estimator = warm(lambda: ri.SparseRegressor().fit(X, y))
    model = warm(lambda: ri.lasso(X, y, standardize=True).cv().fit_min.coef)
    yield Row("Cross-validating 100,000 x 50 by an estimator, over a Model", estimator / model, "x", 1.2)


@contextmanager
def allocations() -> Iterator[list[float]]:
    """Samples the memory that this process has allocated, which leaves out the pages of mapped files."""
    samples, done = [resident("RssAnon")], threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(resident("RssAnon"))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def larger_than_memory() -> Iterator[Row]:
    import dask
    import dask.array as da
    from distributed import Client

    rows, p, rng = 25_000, 500, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        file, responses = Path(folder, "X"), []
        with file.open("wb") as out:
            for _ in range(40):
                (chunk := rng.random((rows, p))).tofile(out)
                responses.append(chunk[:, :30] @ np.linspace(-1, 1, 30) + rng.standard_normal(rows))
        y = np.concatenate(responses)

        def fit(kind: str, X: Any) -> Iterator[Row]:
            with allocations() as samples:
                seconds = timed(lambda: ri.lasso(X, y).path(progress=False))[1]
            yield Row(
                f"A path on a 4 GB {kind} ({seconds:.0f} s): memory allocated", max(samples), " MB", 1500
            )

        yield from fit("memory map", np.memmap(file, float, "r", shape=(len(y), p)))
        reads = (dask.delayed(np.fromfile)(file, count=rows * p, offset=8 * rows * p * i) for i in range(40))
        X = da.concatenate([da.from_delayed(read.reshape(rows, p), (rows, p), float) for read in reads])
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            yield from fit("Dask array", X)
            yield Row("The same, in a Dask worker", max(client.run(resident, "VmHWM").values()), " MB", 1500)


def cosso() -> Iterator[Row]:
    import pandas as pd

    X = pd.read_csv(Path(os.environ["RIATA_DATA"], "ozone.csv"))
    y = X.pop("upo3")
    yield Row("`cosso(...).cv()` on the ozone data", warm(lambda: ri.cosso(X, y).cv(progress=False)), " s", 3)


def signal_scaling() -> Iterator[Row]:
    for model in ("chain", "isotonic", "trend"):
        calls = [solvers.riata(signal(model, n), 1e-6, 1)[0] for n in (10**5, 10**6)]
        small, large = ((warm(call), measured(call)[2]) for call in calls)
        yield Row(f"Time at N = 1e6 over N = 1e5: {model}", large[0] / small[0], "x", 20)
        yield Row(f"Memory at N = 1e6, over the signal's: {model}", large[1] / 8, "x")
    task = signal("trend", 10**5)
    ri.trend_filter(task.y[::100], degree=2).path()
    ours = timed(lambda: ri.trend_filter(task.y, degree=2).path(progress=False))[1]
    clarabel = timed(solvers.clarabel(task, 1e-8, 1)[0])[1]
    yield Row("A degree-2 trend path at N = 1e5, over one degree-1 Clarabel solve", ours / clarabel, "x", 1)


def fused_lasso() -> Iterator[Row]:
    X, rng = simulated("gaussian", 200, 2000).X, np.random.default_rng(1)
    y = X @ np.repeat([0, 1, 0, -1, 0], [300, 50, 800, 50, 800]) + rng.standard_normal(200)
    lam = 0.05 * ri.fused_lasso(X, y, sparsity=0.5).lam_max
    fast = warm(lambda: ri.fused_lasso(X, y, sparsity=0.5).fit(lam, "fast"))
    reference = timed(lambda: ri.fused_lasso(X, y, sparsity=0.5).fit(lam, "clarabel"))[1]
    yield Row("`fused_lasso` 200 x 2,000: the reference's time over ours", reference / fast, "x", least=20)


def hand_written() -> Iterator[Row]:
    import cvxpy as cp

    task = simulated("gaussian", 500, 5000).with_grid()
    coef = cp.Variable(5000)
    objective = cp.sum_squares(task.X @ coef - task.y) / 1000 + task.lams[50] * cp.norm1(coef)
    problem = cp.Problem(cp.Minimize(objective))
    fast, ours = warm(lambda: ri.solve(problem)), problem.value
    theirs, clarabel = timed(lambda: problem.solve("CLARABEL"))
    yield Row(
        "A cvxpy lasso, 500 x 5,000: Clarabel's time over `ri.solve`'s", clarabel / fast, "x", least=100
    )
    yield Row("The same: relative difference of the objectives", abs(ours / theirs - 1), "", 1e-6)


TARGETS = {
    target.__name__.replace("_", "-"): target
    for target in (
        million,  # first, since it reports the whole process's memory
        *(start_up, path_memory, frames, larger_than_memory),
        *(cosso, signal_scaling, fused_lasso, hand_written),
        *CLIFFS,
        thresholds,
    )
}
