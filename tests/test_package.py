"""The package as a whole: its layers, its start-up, and the processes and threads that it runs in."""

import ast
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import riata as ri

SOURCE = Path(ri.__file__).parent

# A module imports only from its own part and from the layers before its own.
LAYERS = [
    ["_common"],
    ["_numerics"],
    ["data"],
    ["losses", "penalties"],
    ["problem"],
    ["certificate"],
    ["solvers"],
    ["results"],
    ["selection"],
    ["model"],
    ["models"],
    ["interop", "testing", "__main__"],
    ["__init__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{node.module}.{alias.name}", alias.asname or alias.name) for alias in node.names)


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )


def test_imports_flow_one_way():
    upward = []
    for file in SOURCE.rglob("*.py"):
        part = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for target, _ in imports(file):
            other = target.split(".")[1] if target.startswith("riata.") else part
            if other != part and LEVEL[other] >= LEVEL[part]:
                upward.append(f"{file.relative_to(SOURCE)} imports {target}")
    assert not upward


def test_no_certificate_or_reference_imports_a_fast_solver():
    solvers = tuple(f"riata.solvers.{name}" for name in ("smooth", "piecewise", "proximal", "signal.solver"))
    solvers += ("riata.solvers.signal.trend", "riata.solvers.signal.splines")
    for file in (*SOURCE.glob("certificate/**/*.py"), *SOURCE.glob("solvers/conic/*.py")):
        names = [target for target, _ in imports(file)]
        assert not [name for name in names if name.startswith(solvers) or ".fuse_" in name], file


def test_only_the_jit_package_imports_numba():
    outside = [
        f"{file.relative_to(SOURCE)} imports {target}"
        for file in SOURCE.rglob("*.py")
        for target, _ in imports(file)
        if target.startswith(("numba", "llvmlite")) and file.parent.name != "jit"
    ]
    assert not outside


def test_a_kernel_imports_by_name_what_it_calls():
    """The interpreter and the cache would miss a kernel that is reached through its module."""
    foreign = []
    kernels = 0
    for file in SOURCE.rglob("*.py"):
        ours = {name for target, name in imports(file) if target.startswith("riata.")}
        for function in ast.walk(ast.parse(file.read_text())):
            decorators = map(ast.unparse, getattr(function, "decorator_list", []))
            if any(name.endswith(("kernel", "inlined", "part")) for name in decorators):
                kernels += 1
                calls = {ast.unparse(node.func) for node in ast.walk(function) if isinstance(node, ast.Call)}
                foreign += [
                    f"{file.name}: {call}" for call in calls if "." in call and call.split(".")[0] in ours
                ]
    assert kernels > 10
    assert not foreign


def test_every_public_name_imports_and_is_documented():
    assert [name for name in ri.__all__ if not getattr(ri, name).__doc__] == []


def test_a_second_process_compiles_nothing_and_loads_no_heavy_library():
    code = """
import sys, numpy as np, riata as ri
from numba.core import event
X = np.random.default_rng(0).standard_normal((30, 50))
with event.install_recorder("numba:compile") as compiled:
    for held in HOLDERS:
        assert ri.lasso(held, X[:, 0]).path().ok
print(len(compiled.buffer), *{"cvxpy", "sklearn", "matplotlib", "pandas"} & set(sys.modules))
"""
    python(code.replace("HOLDERS", "[X]"), check=True)
    holders = "[X, X.astype('float32'), np.asfortranarray(X), X.tolist()]"
    assert python(code.replace("HOLDERS", holders), check=True).stdout.split() == ["0"]


def test_one_model_serves_several_threads(rng):
    X = rng.standard_normal((60, 200))
    model = ri.lasso(X, ri.Binomial(X[:, 0] + rng.standard_normal(60) > 0))
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda _: model.cv(3, n_lams=10).mean, range(8)))
    assert np.array(means) == pytest.approx(np.tile(model.cv(3, n_lams=10).mean, (8, 1)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fits_work_after_a_fork():
    code = """
import multiprocessing, numpy as np, riata as ri
X = np.random.default_rng(0).standard_normal((300, 8000))
def work(_):
    model = ri.lasso(X, X[:, 0])
    return model.path(n_lams=5).ok and model.cv(3, n_lams=5).path.ok
assert work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(work, [0]).get(120))
"""
    assert python(code).stdout.strip() == "[True]"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("call", ["path(n_lams=100_000)", "cv(200, n_lams=20_000)"])
def test_long_work_shows_progress_and_honours_ctrl_c(call):
    code = f"""
import signal, numpy as np, riata as ri
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).standard_normal((400, 5000))
ri.lasso(X, ri.Binomial(X[:, :50].sum(axis=1) > 0)).{call}
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        try:
            assert any(b"%|" in text for text in iter(process.stderr.read1, b""))  # a notice may come first
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize("progress", [True, False])
def test_second_tries_show_their_progress_unless_the_path_does_not(progress, small, monkeypatch, capsys):
    monkeypatch.setattr("riata._common.progress.PATIENCE", 0)
    monkeypatch.setattr(
        "riata.solvers.dispatch.verified", lambda _, found, tol: replace(found, kkt=found.kkt + 1)
    )
    assert ri.lasso(*small).path([0.2, 0.1], progress=progress).ok
    assert ("second tries" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(("solver", "sign"), [("clarabel", b"Clarabel"), ("scs", b"setting up")])
def test_a_long_cone_program_honours_ctrl_c(solver, sign):
    code = f"""
import signal, sys, numpy as np, riata as ri, scs
from riata._common import progress
signal.signal(signal.SIGINT, signal.default_int_handler)
progress.PATIENCE = 0
set_up = scs.SCS
scs.SCS = lambda *args, **options: print("setting up", file=sys.stderr) or set_up(*args, **options)
X = np.random.default_rng(0).standard_normal((600, 1500))
ri.lasso(X, ri.Binomial(X[:, :50].sum(axis=1) > 0)).path(solver="{solver}")
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        try:
            assert any(sign in text for text in iter(process.stderr.read1, b""))
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_the_demonstration(tmp_path):
    printed = subprocess.check_output([sys.executable, "-m", "riata"], cwd=tmp_path, text=True)
    for expected in ("lam_max = 45.16003", "bmi", "fast", "optimal", "CrossCheck", ": ok"):
        assert expected in printed
    assert (tmp_path / "riata_diabetes.png").stat().st_size > 10_000
