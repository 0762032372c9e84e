"""Times one Python solver in a process of its own: `worker FOLDER SOLVER TOL THREADS`. glmnet.R is its twin.

It prints "ready", then the first call's extra megabytes, then the best time. The solutions go to
FOLDER/solutions as (index of lam, position, value) triples.
"""

import ctypes
import gc
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .solvers import SOLVERS

# The survey of interfaces asks for processor time, which other work on the machine does not inflate.
CLOCK = time.process_time if os.environ.get("BENCHMARK_CLOCK") == "processor" else time.perf_counter


def resident(field: str) -> float:
    """A field of Linux's account of this process's memory, in megabytes."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = CLOCK()
    return call(), CLOCK() - start


def measured(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result of a call, its time, and how far resident memory rose during it."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    return *timed(call), resident("VmHWM") - before


def best_time(call: Callable[[], Any], *times: float, budget: float = 0.5) -> float:
    """The best of as many calls as start within the budget, 30 at most, counting the times given."""
    while sum(times) < budget and len(times) < 30:
        times += (timed(call)[1],)
    return min(times)


def main(folder: str, name: str, tol: str, threads: str) -> None:
    task, solver = pickle.loads(Path(folder, "task").read_bytes()), SOLVERS[name]
    assert solver.prepare
    call, read = solver.prepare(task, float(tol), int(threads))
    if solver.compiles:
        call()
    print("ready", flush=True)
    result, seconds, megabytes = measured(call)
    print(megabytes, flush=True)
    print(best_time(call, seconds), flush=True)
    with Path(folder, "solutions").open("wb") as file:
        for i, coef, intercept in read(result):
            values = np.append(coef, np.broadcast_to(intercept, task.outputs))
            kept = np.append(np.flatnonzero(values[:-1]), len(values) - 1)  # so that no lam is absent
            np.column_stack([np.full(len(kept), i), kept, values[kept]]).tofile(file)


if __name__ == "__main__":
    main(*sys.argv[1:])
