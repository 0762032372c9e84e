"""A model gives the result of the data that it was built on, or an error."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import riata as ri
from riata._numerics.threads import blas_threads, one_blas_thread, own_threads
from riata.data.mutation_guard import MutationGuard


@pytest.fixture
def data(rng):
    X = rng.standard_normal((6000, 45))
    return X, X[:, 0] + rng.standard_normal(6000)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize("view", [lambda X: X, np.asfortranarray, lambda X: X[1::2, 2:]])
def test_any_change_is_seen(rng, dtype, view):
    X = view(rng.choice([-1, 1], (301, 17)).astype(dtype))
    guard = MutationGuard(X)
    original = X.copy()
    for _ in range(100):
        rows = rng.choice(len(X), 2, replace=False)
        columns = rng.choice(X.shape[1], 2, replace=False)
        for place, values in (
            ((rows[0], columns[0]), 0),
            (np.ix_(rows, columns), -X[np.ix_(rows, columns)]),
            (rows, X[rows[::-1]]),
            ((slice(None), columns), X[:, columns[::-1]]),
        ):
            X[place] = values
            if (original != X).any():
                with pytest.raises(RuntimeError, match="changed"):
                    guard.check()
            X[:] = original
    guard.check()
    pickle.loads(pickle.dumps(guard)).check()


@pytest.mark.parametrize("form", ["array", "frame", "map", "float32 map", "dask"])
def test_every_form_read_in_place(data, form, tmp_path):
    X, y = data
    if form.endswith("map"):
        np.save(tmp_path / "X.npy", X.astype(np.float32 if "32" in form else float))
        X = np.load(tmp_path / "X.npy", mmap_mode="r+")
    given = {"frame": lambda X: pd.DataFrame(X, copy=False), "dask": da.from_array}.get(form, lambda X: X)(X)
    model = ri.lasso(given, y)
    before = model.fit(0.1)
    X[4321, 0] = 900
    if form == "dask":  # Dask takes a copy
        np.testing.assert_array_equal(model.fit(0.1).coef, before.coef)
    else:
        with pytest.raises(RuntimeError, match="changed"):
            model.fit(0.1)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit(0.1),
        lambda model: model.fit(bound=0.5),
        lambda model: model.path(n_lams=5),
        lambda model: model.cv(3, n_lams=5, n_jobs=2),
        lambda model: model.bootstrap(0.1, n=3),
        lambda model: model.certify(np.zeros(45), 0, 0.1),
        lambda model: model.problem(0.1),
    ],
)
def test_a_call_reads_x_once_for_its_check(data, call, monkeypatch):
    X, y = data
    model = ri.lasso(X, y)
    passes = []
    checksums = MutationGuard._checksums
    monkeypatch.setattr(MutationGuard, "_checksums", lambda *given: passes.append(1) or checksums(*given))
    call(model)
    assert len(passes) == 1
    X[77, 7] += 1
    with pytest.raises(RuntimeError, match="changed"):
        call(model)


def test_the_arrays_of_penalties_and_bounds_are_copied(data):
    X = data[0][:50, :4]
    y = data[1][:50]
    factors = np.ones(4)
    weights = np.ones(2)
    upper = np.full(4, 0.5)
    groups = [np.arange(2), np.arange(2, 4)]
    models = [ri.lasso(X, y, factors, bounds=(None, upper)), ri.group_lasso(X, y, groups, weights=weights)]
    before = [model.cv(3, [0.1]).mean for model in models]
    factors[0] = 9
    weights[0] = 9
    upper[0] = 0
    groups[0][1] = 2
    groups[1][0] = 1
    np.testing.assert_array_equal([model.cv(3, [0.1]).mean for model in models], before)


def blas_limits():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.mark.parametrize("block", [one_blas_thread, own_threads])
@pytest.mark.parametrize("first_out", [0, 1])
def test_overlapping_calls_leave_the_limits_of_blas_as_they_were(block, first_out):
    def call(entered, leave):
        with block():
            entered.set()
            leave.wait(10)
            with blas_threads():
                raise KeyError

    with one_blas_thread():  # loads the libraries
        pass
    original = threadpool_limits(3, "blas")
    with threadpool_limits(3, "blas"):  # on leaving, this thread gives up its control of the limits
        expected = blas_limits()
    try:
        with ThreadPoolExecutor(2) as pool:
            calls = []
            for _ in range(2):
                entered = threading.Event()
                leave = threading.Event()
                calls.append((pool.submit(call, entered, leave), leave))
                entered.wait(10)
            assert max(blas_limits()) == 1
            for future, leave in calls[::-1] if first_out else calls:
                leave.set()
                assert isinstance(future.exception(), KeyError)
            assert blas_limits() == expected
            with threadpool_limits(2, "blas"):  # while those threads live on
                assert max(blas_limits()) == 2
    finally:
        with original:
            pass
