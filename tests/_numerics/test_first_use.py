"""Every family runs uncompiled, and a small first fit waits for no compiler."""

import json
import os
import subprocess
import sys

import pytest

from riata._numerics.jit.dispatch import ALWAYS_COMPILE

# Prints the objective and the status of a fit of each family, and then the number of compilations.
FITS = """
import json, numpy as np, riata as ri
from numba.core import event
from scipy import sparse

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 6))
y = X[:, 0] + rng.standard_normal(40)
groups = [0, 0, 1, 1, 2, 2]
results = []
with event.install_recorder("numba:compile") as compiled:
    for model in [
        ri.lasso(X, y),
        ri.scad(X, y),
        ri.lasso(sparse.csc_array(X * (X > 0)), ri.Binomial(y > 0)),
        ri.lasso(X, ri.Poisson(np.exp(y).round())),
        ri.lasso(X, ri.Multinomial(np.digitize(y, [-0.5, 0.5]))),
        ri.lasso(X, ri.Cox(np.exp(y), y < 1)),
        ri.lasso(X, ri.Quantile(y)),
        ri.group_lasso(X, y, groups),
        ri.sparse_group_lasso(X, ri.Binomial(y > 0), groups),
        ri.overlap_group_lasso(X, y, [[0, 1, 2], [2, 3, 4, 5]]),
        ri.fused_lasso(X, y),
        ri.svm(X, y > 0),
        ri.svm(X, y > 0, kernel="rbf"),
        ri.spam(X[:, :2], y),
        ri.additive(X[:, :2], y),
        ri.fused_signal(y),
        ri.nearly_isotonic(y),
        ri.trend_filter(y),
        ri.total_variation(X),
    ]:
        fit = model.fit(0.05, solver="fast")
        results.append((fit.objective, fit.certificate.ok))
print(json.dumps([results, len(compiled.buffer)]))
"""


def run_fits(**settings):
    command = [sys.executable, "-W", "error", "-c", FITS]
    results, compilations = json.loads(subprocess.check_output(command, env=os.environ | settings))
    objectives, certified = zip(*results, strict=True)
    assert all(certified)
    return objectives, compilations


@pytest.fixture(scope="module")
def compiled_objectives():
    return run_fits(NUMBA_DISABLE_JIT="0", **{ALWAYS_COMPILE: "1"})[0]


@pytest.mark.parametrize("disable_jit", "01")
def test_small_fits_with_an_empty_cache_compile_nothing_and_agree(compiled_objectives, tmp_path, disable_jit):
    settings = {"NUMBA_DISABLE_JIT": disable_jit, "NUMBA_CACHE_DIR": str(tmp_path), ALWAYS_COMPILE: "0"}
    objectives, compilations = run_fits(**settings)
    assert compilations == 0
    assert objectives == pytest.approx(compiled_objectives, rel=1e-7)


def test_one_command_fills_the_cache():
    subprocess.run([sys.executable, "-m", "riata", "--compile"], check=True, capture_output=True)
    code = """
import numpy as np, riata as ri
from numba.core import event
X = np.random.default_rng(1).standard_normal((500, 5000))
y = X[:, :20].sum(axis=1)
groups = np.arange(5000) // 5
with event.install_recorder("numba:compile") as compiled:
    for model in (ri.lasso(X, y), ri.lasso(X, ri.Binomial(y > 0)), ri.group_lasso(X, y, groups)):
        model.path()
print(len(compiled.buffer))
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"0"
