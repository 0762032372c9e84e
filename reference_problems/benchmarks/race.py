"""Runs one workload: riata, each peer at its default, then the best peers at riata's accuracy."""

import os
import pickle
import subprocess
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from .limits import machine_limit
from .peers import interpreter
from .solvers import SOLVERS
from .task import Task, score

HERE = Path(__file__).parent
CORES = len(os.sched_getaffinity(0))
TARGET = 1e-6
MAX_SECONDS = 120
SLOW_TO_START = ("skglm", "celer", "sksurv")  # they compile for seconds in each process, or seldom win


@dataclass(frozen=True)
class Run:
    solver: str
    threads: int
    tol: float
    seconds: float
    megabytes: float
    error: float  # the worst KKT violation; for a signal, the objective's relative excess over the best
    solved: int  # how many of the lambdas came back
    columns: np.ndarray  # those that are active somewhere on the path

    def __str__(self) -> str:
        return (
            f"  {self.solver:9}{self.seconds:9.4f} s  error {self.error:7.1e}  {self.megabytes:6.0f} MB"
            f"  threads {self.threads}  tol {self.tol:.0e}  lambdas {self.solved}"
        )


@dataclass(frozen=True)
class Result:
    title: str
    ours: Run
    peer: Run  # the fastest at its default
    equal_seconds: float | None  # the least time in which a peer reached TARGET ...
    equal_reached: bool  # ... or, if none did, a time in which it had not
    limit: float | None  # seconds for the unavoidable products


class Track:
    """A task, written where the workers can read it."""

    def __init__(self, task: Task, folder: Path, peers: Path) -> None:
        self.task, self.folder, self.peers = task, folder, peers
        self.best_objective = np.inf
        (folder / "task").write_bytes(pickle.dumps(task, protocol=4))
        X = task.X
        if X is not None:
            arrays = (
                {"X": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X}
            )
            for name, values in (arrays | {"shape": X.shape, "y": task.y, "lams": task.lams}).items():
                np.asarray(values, float).ravel("F").tofile(folder / name)
        if task.folds is not None:
            task.folds.astype(float).tofile(folder / "folds")

    def run(self, name: str, threads: int, tol: float, patience: float) -> Run | None:
        """One solver in a new process; None if a call takes more than `patience` seconds."""
        command = [interpreter(self.peers, SOLVERS[name].environment)]
        if name == "glmnet":
            command += [str(HERE / "glmnet.R"), str(self.folder), self.task.model, str(tol)]
        else:
            command += ["-m", f"{__package__}.worker", str(self.folder), name, str(tol), str(threads)]
        blas = threads if name in ("riata", "sklearn") else 1  # an idle BLAS thread spins against OpenMP's
        env = os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": str(blas)}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, cwd=HERE.parents[1], env=env
        ) as worker:
            assert worker.stdout
            worker.stdout.readline()
            timer = threading.Timer(patience, worker.kill)
            timer.start()
            megabytes = worker.stdout.readline()
            expired = timer.finished.is_set()
            timer.cancel()
            seconds = worker.stdout.readline()
        if worker.returncode and (expired or worker.returncode == -9):
            print(f"  {name:9}stopped after {patience:.1f} s  threads {threads}  tol {tol:.0e}", flush=True)
            return None
        if worker.returncode:
            print(f"  {name:9}failed", flush=True)
            return None
        index, position, values = np.fromfile(self.folder / "solutions").reshape(-1, 3).T
        if not len(index):
            print(f"  {name:9}returned no solution", flush=True)
            return None
        error = score(self.task, sparse.coo_matrix((values, (index.astype(int), position.astype(int)))))
        # riata runs first, so the peers' errors are never measured against their own.
        if self.task.scored_by_objective:
            self.best_objective = min(self.best_objective, error)
        columns = np.unique(position // self.task.outputs).astype(int)[:-1]
        run = Run(name, threads, tol, float(seconds), float(megabytes), error, len(set(index)), columns)
        print(self.relative(run), flush=True)
        return run

    def relative(self, run: Run) -> Run:
        return (
            replace(run, error=run.error / self.best_objective - 1) if self.task.scored_by_objective else run
        )

    def at_default(self, name: str, to_beat: float) -> Run | None:
        """A peer at its own tolerance and its best thread count. One that is far behind is stopped."""
        solver = SOLVERS[name]
        patience = min(2 * CORES * to_beat + 1, MAX_SECONDS)
        runs = [self.run(name, 1, solver.tol, patience)]
        if solver.threaded and CORES > 1 and runs[0] and runs[0].seconds < CORES * to_beat:
            runs.append(self.run(name, CORES, solver.tol, patience))
        return min(filter(None, runs), key=lambda run: run.seconds, default=None)

    def at_target(self, run: Run, patience: float) -> tuple[float, bool]:
        """Tighten a peer's tolerance: its time and True on reaching TARGET, or a lower bound and False."""
        for _ in range(3):
            error = self.relative(run).error
            if error <= TARGET or run.seconds > patience:
                break
            tol = run.tol * (0.7 * TARGET / error) ** (1 / SOLVERS[run.solver].power)
            tighter = self.run(run.solver, run.threads, tol, patience)
            if tighter is None:
                return patience, False
            if tighter.solved < run.solved:  # it gave up along the path
                return tighter.seconds, False
            run = tighter
            if self.relative(run).error > error / 2:  # its tolerance is not what holds it back
                break
        return run.seconds, self.relative(run).error <= TARGET


def entrants(task: Task, all_peers: bool) -> list[str]:
    """riata, and the peers that solve the task. Those that are slow to start enter only for single fits."""
    all_peers |= task.call in ("fit", "estimator")
    peers = [name for name, solver in SOLVERS.items() if solver.enters(task)]
    return ["riata", *(name for name in peers if all_peers or name not in SLOW_TO_START)]


def race(task: Task, peers: Path, names: list[str], patience: float) -> Result | None:
    """Race the named solvers. `patience` limits each tightened call."""
    with tempfile.TemporaryDirectory() as folder:
        track = Track(task, Path(folder), peers)
        ours = track.run("riata", CORES, TARGET, MAX_SECONDS) if "riata" in names else None
        if "riata" in names and not ours:
            raise TimeoutError("riata did not finish")
        runs = []
        for name in names:
            to_beat = min((run.seconds for run in runs), default=MAX_SECONDS)
            if name != "riata" and (run := track.at_default(name, to_beat)):
                runs.append(run)
        if not (ours and runs):
            return None
        runs.sort(key=lambda run: run.seconds)
        equal, reached = None, False
        if patience and task.folds is None:
            outcomes = []
            for run in runs:
                outcomes.append(track.at_target(run, min([patience] + [t for t, ok in outcomes if ok])))
            equal, failed = min((not ok, seconds) for seconds, ok in outcomes)[::-1]
            reached = not failed
        limit = None if task.scored_by_objective or task.call == "cv" else machine_limit(task, ours.columns)
        return Result(task.title, track.relative(ours), track.relative(runs[0]), equal, reached, limit)
