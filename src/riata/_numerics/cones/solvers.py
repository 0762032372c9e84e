"""Clarabel and SCS on the standard form. Each call is given all its options, and shares nothing."""

import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import redirect_stdout
from functools import partial
from threading import Event, Lock, current_thread, get_ident, main_thread
from typing import Any

import numpy as np

from riata._common.arrays import Sparse
from riata._common.progress import progress_bar
from riata._numerics.cones.form import Answer, Form

Attempt = Callable[[Form, int | None], Answer]
QUICK = 50_000  # entries of A; a smaller problem is solved before anyone reaches for Ctrl-C
_MUTING = Lock()


def _clarabel(form: Form, max_iter: int | None, tol: float, **options: Any) -> Answer:
    import clarabel

    from riata._numerics.cones.cvxpy_internals import clarabel_arguments

    options |= dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas", "tol_infeas_rel"), tol)
    if form.cones.exp:  # shorter steps, and more patience with them, keep these cones from stalling
        options = {"max_step_fraction": 0.8, "min_switch_step_length": 1e-3, **options}
    if not form.cones.psd:  # the other factorisation is ten times slower on a dense X with fused columns
        options["direct_solve_method"] = "qdldl"
    options |= {"min_terminate_step_length": 1e-6, "max_iter": max_iter or 200, "max_threads": 1}
    solver = clarabel.DefaultSolver(
        _upper(form.P), form.q, form.A, form.b, *clarabel_arguments(form.cones, options)
    )
    result = solver.solve() if form.A.nnz < QUICK else _interruptible(solver)
    status = str(result.status).removeprefix("Almost")
    verdict = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}.get(status)
    return Answer(np.array(result.x), np.array(result.s), np.array(result.z), verdict=verdict)


def _upper(P: Sparse) -> Sparse:
    """The upper triangle; quicker than SciPy's, which counts on small problems."""
    upper = P.copy()
    upper.data[P.indices > np.repeat(np.arange(P.shape[1]), np.diff(P.indptr))] = 0
    upper.eliminate_zeros()
    return upper


def _interruptible(solver: Any) -> Any:
    """Solve on another thread, so that this one hears Ctrl-C and counts the iterations."""
    abandoned = Event()
    iterations = 0

    def should_stop(info: Any) -> bool:
        nonlocal iterations
        iterations = info.iterations
        return abandoned.is_set()

    solver.set_termination_callback(should_stop)
    with ThreadPoolExecutor(1) as pool, progress_bar(None, "Clarabel") as advance:
        try:
            solving = pool.submit(solver.solve)
            counted = 0
            while wait([solving], timeout=0.5).not_done:
                new = iterations - counted
                advance(new)
                counted += new
            return solving.result()
        finally:
            abandoned.set()


class _Muted:
    """Standard output, less what the thread that made this writes."""

    def __init__(self) -> None:
        self.stream = sys.stdout
        self.thread = get_ident()

    def write(self, text: str) -> int:
        return len(text) if get_ident() == self.thread else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _keeping_ctrl_c(set_up: Callable[[], Any]) -> Any:
    """While SCS sets up, it takes over SIGINT and then forgets any that came. So take the signal back."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or current_thread() is not main_thread():
        return set_up()
    with ThreadPoolExecutor(1) as pool:
        solver = pool.submit(set_up)
        while wait([solver], timeout=0.01).not_done:
            signal.signal(signal.SIGINT, handler)
        return solver.result()


def _scs(form: Form, max_iter: int | None, tol: float, steps: int) -> Answer:
    import scs

    cones = form.cones
    if cones.pnd:
        return _clarabel(form, max_iter, tol)
    # SCS reads each semidefinite matrix by the other triangle.
    order = np.arange(len(form.b))
    start = cones.zero + cones.nonneg + sum(cones.soc)
    for n in cones.psd:
        i, j = np.triu_indices(n)
        order[start : start + len(i)] = start + j * (j + 1) // 2 + i
        start += len(i)
    data = {"P": _upper(form.P), "c": form.q, "A": form.A[order].tocsc(), "b": form.b[order]}
    sizes = {"z": cones.zero, "l": cones.nonneg, "q": cones.soc, "s": cones.psd, "ep": cones.exp}
    options = {"eps_abs": tol, "eps_rel": tol, "eps_infeas": 1e-9, "max_iters": max_iter or steps}
    set_up = partial(scs.SCS, data, {**sizes, "p": cones.p3d}, verbose=False, **options)
    with _MUTING, redirect_stdout(_Muted()):  # SCS prints some warnings even when it is not verbose
        solver = set_up() if form.A.nnz < QUICK else _keeping_ctrl_c(set_up)
        result = solver.solve()
    status = result["info"]["status_val"]
    back = np.argsort(order)
    if status == scs.SIGINT:
        raise KeyboardInterrupt
    verdict = {scs.INFEASIBLE: "infeasible", scs.UNBOUNDED: "unbounded"}.get(status)
    return Answer(result["x"], result["s"][back], result["y"][back], verdict=verdict)


_CLARABEL = (
    partial(_clarabel, tol=1e-10),
    partial(_clarabel, tol=1e-14, max_step_fraction=0.7, static_regularization_constant=1e-11),
    partial(_clarabel, tol=1e-14, max_step_fraction=0.9, equilibrate_enable=False),
)
_SCS = (partial(_scs, tol=1e-7, steps=5_000), partial(_scs, tol=1e-11, steps=20_000))

# What to try, in order, when asked for each solver.
ATTEMPTS: dict[str, tuple[Attempt, ...]] = {"clarabel": (*_CLARABEL, _SCS[0]), "scs": (*_SCS, *_CLARABEL)}
