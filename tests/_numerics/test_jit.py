"""When a kernel is interpreted, compiled or loaded; and its cache."""

import gc
import importlib.util
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import ModuleType

import numba
import numpy as np
import pytest

from riata._numerics.jit import cache, dispatch, kernel, vector_kernel
from riata._numerics.jit.interpreter import InterpretedKernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="tests the compiler")

SOURCE = """
from jit_settings import FACTOR, decorate, offset

@decorate
def scale(x):
    for i in range(len(x)):
        x[i] = FACTOR * x[i] + offset(1)
    return x[0]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would, with a cache that starts empty."""
    monkeypatch.delenv(dispatch.ALWAYS_COMPILE, raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(dispatch.Kernel, "large_work_seen", False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text(SOURCE)

    def load(factor=2.0, decorate=kernel, offset=lambda k: 0 * k):
        settings = ModuleType("jit_settings")
        vars(settings).update(FACTOR=factor, decorate=decorate, offset=kernel(offset))
        monkeypatch.setitem(sys.modules, "jit_settings", settings)
        spec = importlib.util.spec_from_file_location("loop", tmp_path / "loop.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "loop", module)
        spec.loader.exec_module(module)
        return module.scale

    return load


def large():
    return np.ones(dispatch.MAX_ENTRIES + 1)


def compilations(function):
    return function.stats.cache_misses.total()


def test_small_work_is_interpreted_until_large_work_compiles_it(load):
    scale = load()
    result = scale(np.ones(3))
    assert (result, type(result), scale.signatures) == (2, float, [])
    assert scale(large()) == 2
    assert compilations(scale) == 1
    assert gc.isenabled()

    again = load()
    assert again(np.ones(3)) == 2
    assert (len(again.signatures), compilations(again)) == (1, 0)


def test_small_work_that_is_repeated_in_many_processes_ends_up_compiled(load, monkeypatch):
    clock = count(step=0.02)
    monkeypatch.setattr(dispatch.time, "thread_time", lambda: next(clock))
    compiled = []
    for _ in range(15):
        scale = load()
        assert scale(np.ones(3)) == 2
        compiled.append(bool(scale.signatures))
    assert compiled == sorted(compiled)
    assert (compiled[1], compiled[-1]) == (False, True)


def test_a_call_that_runs_out_of_time_is_undone_and_compiled(load):
    @kernel
    def tally(counts):
        for _ in range(10**5):
            for _ in range(10**3):
                counts[0] += 1

    counts = np.zeros(1, int)
    tally(counts)
    assert counts[0] == 10**8


def test_threads_may_interpret_and_compile_one_kernel_at_once(load):
    scale = load()
    arrays = [large() if i == 20 else np.ones(5000) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scale, arrays))
    assert all((array == 2).all() for array in arrays)
    assert compilations(scale) == 1


def test_the_interpreter_has_the_arithmetic_of_machine_code(load):
    @kernel
    def compute(x, zero, start):
        total = 0.0
        for i in range(len(x)):
            total += x[np.uintp(i) + start[0]]
        return total, 1 / zero

    args = (np.float32([1, 1e-9]), 0.0, np.zeros(1, int))
    with dispatch.always_compiled():
        expected = compute(*args)
    assert InterpretedKernel(compute.py_func)(*args) == expected
    assert expected[0] > 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"factor": 3.0}, 3), ({"offset": lambda k: 5 * k}, 7), ({"decorate": vector_kernel}, 2)],
    ids=["constant", "callee", "option"],
)
def test_a_change_outside_the_kernels_file_recompiles_it(load, tmp_path, change, expected):
    load()(large())
    changed = load(**change)
    assert changed(large()) == expected
    assert compilations(changed) == 1
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_bounds_checking_has_code_of_its_own(load, monkeypatch):
    load()(large())
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked = load()
    checked(large())
    assert compilations(checked) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:2000] + b"garbage!" + b[2008:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_cache_is_rebuilt(load, tmp_path, damage):
    load()(large())
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    for expected in (1, 0):
        scale = load()
        assert scale(large()) == 2
        assert compilations(scale) == expected


def test_an_unwritable_folder_is_passed_over(load, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()  # a file where the folder would go stops even the superuser
    scale = load()
    assert scale(np.ones(50_000)) == scale(large()) == 2
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_read_only_install_uses_the_users_cache(load, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_, **__: tmp_path / "user")
    (tmp_path / "__pycache__").touch()
    for expected in (1, 0):
        scale = load()
        scale(large())
        assert compilations(scale) == expected


def test_processes_that_write_at_once_keep_each_signature(load, tmp_path):
    (tmp_path / "shared.py").write_text(
        "from riata._numerics.jit import kernel\n@kernel\ndef last(x): return x[-1]"
    )
    code = """
import sys, numpy as np, shared
assert all(shared.last(np.full(10**6, 7, dtype)) == 7 for dtype in sys.argv[1:])
print(shared.last.stats.cache_misses.total())
"""
    command = [sys.executable, "-c", code]
    dtypes = ["f4", "f8", "i4"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda own: subprocess.check_output([*command, own, "i8"], cwd=tmp_path), dtypes))
    assert subprocess.check_output([*command, *dtypes, "i8"], cwd=tmp_path).strip() == b"0"


def test_only_a_long_compilation_is_announced_and_only_once(load, monkeypatch, capsys):
    monkeypatch.setattr(dispatch, "_notice", dispatch._CompileNotice())
    monkeypatch.setattr(dispatch, "NOTICE_SECONDS", np.inf)
    load()(large())
    monkeypatch.setattr(dispatch, "NOTICE_SECONDS", 0)
    load()(large())
    assert capsys.readouterr().err == ""
    load(3.0)(large())
    load(4.0)(large())
    assert capsys.readouterr().err == dispatch.NOTICE + "\n"
