import os
import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import riata as ri
from riata.data import streamed
from riata.data.dask_rows import DaskRows
from riata.data.dense import Dense


def mapped(folder, X):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@given(
    st.integers(0, 10**6), st.sampled_from(["f8", ">f4", "i2", "bool"]), st.sampled_from("CF"), st.booleans()
)
def test_a_streamed_design_acts_as_a_dense_one(seed, dtype, order, chunked):
    rng = np.random.default_rng(seed)
    stored = rng.integers(0, 3, (70, 20)).astype(dtype, order=order)
    stored[:, 4] = 1
    rows = rng.permutation(70)[:40]
    index = rng.permutation(20)[:5]
    shift = rng.integers(3, size=20) * 1.0
    design = (
        DaskRows(da.from_array(stored, ((9, 0, 1, 20, 20, 15, 5), 7))) if chunked else streamed.Mapped(stored)
    )
    dense = Dense(stored.astype(float))
    if seed % 2:
        design = design.take(rows).shifted(shift)[0]
        dense = Dense(stored[rows] - shift)
    weights = rng.dirichlet(np.ones(dense.shape[0]))
    coefs = rng.standard_normal((3, 20))
    calls = [
        ("matmul", coefs),
        ("matmul", coefs[0] * (np.arange(20) == 7)),
        ("matmul", sp.csr_array(coefs * (np.arange(20) > 17))),
        ("matmul", 0 * coefs),
        ("rmatmul", weights),
        ("rmatmul", np.array([weights, weights**2])),
        ("columns", index),
        ("gram", weights, index, coefs[0, :5]),
        ("moments", weights),
        ("matrix",),
    ]
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(streamed, "BLOCK", 100)
        for name, *arguments in calls:
            expected = getattr(dense, name)(*arguments)
            np.testing.assert_allclose(getattr(design, name)(*arguments), expected, atol=1e-12, err_msg=name)
        assert design.moments(weights)[1][4] == 0


@pytest.mark.parametrize("loss", [ri.Gaussian, ri.Binomial])
@pytest.mark.parametrize("storage", ["float32 map", "float64 map", "dask"])
def test_a_matrix_outside_memory_is_never_held_whole(storage, loss, tmp_path, rng):
    X = rng.standard_normal((30_000, 100), np.float32).astype(float)
    y = 1.0 * (X[:, 0] - X[:, 1] + rng.standard_normal(len(X)) > 0)
    lams = [0.1, 0.03]
    expected = ri.lasso(X, loss(y), standardize=True).path(lams)
    stored = mapped(tmp_path, X if storage == "float64 map" else X.astype(np.float32))
    if storage == "dask":
        stored = da.from_array(stored, (3_000, -1), name=False)
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        path = ri.lasso(stored, loss(y), standardize=True).path(lams, progress=False)
        predicted = path[1].predict(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.ok
    np.testing.assert_allclose(predicted, expected[1].predict(X), atol=1e-5)
    assert peak < 0.6 * X.nbytes


def test_dask_arrays_are_checked(small):
    X = small[0].copy()
    y = small[1]
    X[13, 2] = np.nan
    chunked = da.from_array(X, (6, -1))
    with pytest.raises(ValueError, match=r"NaN\) at row 13, column 2"):
        ri.lasso(chunked, y)
    with pytest.raises(ValueError, match="unknown size"):
        ri.lasso(chunked[chunked[:, 0] > 0], y)
    with pytest.raises(TypeError, match="categorical"):
        ri.lasso(chunked, y, categorical=0)


def test_a_dask_array_needs_no_cluster():
    code = "import dask.array as da, riata; assert riata.lasso(da.eye(4, 2), [0, 0, 0, 3]).fit(0.1).coef[3]"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
        yield client


def results(model, **options):
    cv = model.cv(3, n_lams=5, **options)
    scores = model.prevalidate(3, lams=[0.3, 0.1], **options)
    return np.concatenate([cv.scores.ravel(), scores, model.bootstrap(0.2, 6, **options).coefs.ravel()])


def test_a_cluster_gives_the_same_results(client, small):
    model = ri.lasso(*small, standardize=True)
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_array_equal(results(model), results(model, n_jobs=1))
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) > sum(before.values())


def test_a_dask_array_on_a_cluster(client, small):
    X, y = small
    expected = ri.lasso(X, y).cv(2, [0.3, 0.1])
    model = ri.lasso(da.from_array(X, (10, -1)).persist(), y)
    np.testing.assert_allclose(model.cv(2, [0.3, 0.1]).scores, expected.scores)
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_allclose(model.cv(2, [0.3, 0.1], n_jobs=2).scores, expected.scores)


def test_sending_much_to_a_cluster_draws_no_warning(client, small):
    (X, y) = small
    threshold = "distributed.admin.large-graph-warning-threshold"
    with dask.config.set({threshold: "100 B"}):
        assert ri.lasso(da.from_array(X, (10, -1)), y).fit(0.3).certificate.ok
        with joblib.parallel_config(backend="dask"), dask.config.set({threshold: "20 kB"}):
            assert ri.lasso(np.tile(X, (100, 1)), np.tile(y, 100)).bootstrap(0.3, 2).frequency[0] == 1


def test_the_bootstrap_outlives_a_worker(client, small, tmp_path):
    X, y = small
    marker = tmp_path / "died"
    home = os.getpid()

    class Fatal(ri.Gaussian):
        def validate(self):  # called once for each resample
            if os.getpid() != home and self.weights.max() > 3 and not marker.exists():
                marker.touch()
                os._exit(1)

    with joblib.parallel_config(backend="dask"):
        found = ri.lasso(X, Fatal(y)).bootstrap(0.2, 30)
    assert marker.exists()
    np.testing.assert_array_equal(found.coefs, ri.lasso(X, y).bootstrap(0.2, 30).coefs)
