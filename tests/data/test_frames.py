import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import riata as ri
from riata.data.read import read_design, read_new_rows

DATA = {
    "dose": [0.5, 1.5, 2.5, 0.1, 0.9, 3.0],
    "site": ["b", "a", "c", "a", "b", "c"],
    "ill": [True, False, True, True, False, False],
    "code": [10, 3, 3, 10, 3, 10],
}
NAMES = ["dose", "site=a", "site=b", "site=c", "ill", "code=10"]
CODED = np.column_stack([DATA["dose"], np.eye(3)[[1, 0, 2, 0, 1, 2]], DATA["ill"], [1, 0, 0, 1, 0, 1]])
Y = np.array([1.0, 2.0, 5.0, 0.0, 3.0, 4.0])
FRAMES = {
    "pandas": pd.DataFrame,
    "object": lambda data: pd.DataFrame(data, dtype=object),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow-backed": lambda data: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda data: pd.DataFrame(data).astype({"site": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda data: pl.DataFrame(data).cast({"site": pl.Categorical}),
    "arrow": pa.table,
}
every_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
both_libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def dense(design):
    return design.columns(np.arange(design.shape[1]))


@every_frame
def test_factors_become_a_dummy_per_level(frame):
    design, columns = read_design(frame(DATA), ["code"])
    assert columns.names == NAMES
    np.testing.assert_array_equal(dense(design), CODED)


@every_frame
def test_new_rows_are_matched_by_name_and_level(frame):
    _, columns = read_design(pd.DataFrame(DATA), "code")
    new = {"when": [datetime.date(2020, 1, 1)] * 2} | {name: DATA[name][4:] for name in reversed(DATA)}
    np.testing.assert_array_equal(dense(read_new_rows(frame(new), columns)), CODED[4:])


@every_frame
@pytest.mark.parametrize("name", DATA)
def test_a_missing_value_is_named(frame, name):
    X = frame(DATA | {name: [*DATA[name][:2], None, *DATA[name][3:]]})
    with pytest.raises(ValueError, match=f"missing value.* row 2, column '{name}'"):
        ri.lasso(X, Y, categorical="code")


@both_libraries
@pytest.mark.parametrize(
    "value", [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), datetime.timedelta(1), [1, 2]]
)
def test_dates_and_other_types_are_refused_by_name(frame, value):
    with pytest.raises(ValueError, match="column 'when' of X holds"):
        ri.lasso(frame(DATA | {"when": [value] * 6}), Y)


def test_zeros_and_ones_for_each_column_are_a_mask(small):
    X, y = small
    flags = np.arange(X.shape[1]) % 3 == 2
    assert (
        ri.lasso(X, y, unpenalized=flags.astype(int)).fit(1e6).support.tolist()
        == np.flatnonzero(flags).tolist()
    )
    assert ri.lasso(X[:, :2], y, unpenalized=[1, 0]).fit(10.0).support.tolist() == [0, 1]


@pytest.mark.parametrize("factory", [ri.lasso, ri.spam, lambda X, y: ri.svm(X, y > 0, kernel="rbf")])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_matrix])
def test_rows_to_predict_may_stay_in_csr_form(small, factory, form):
    X, y = small
    path = factory(X, y).path([0.1, 0.01])
    rows = form(X * (X > 0))
    assert path.predict(rows) == pytest.approx(path.predict(rows.toarray()))
    assert path[1].predict(rows) == pytest.approx(path.predict(rows)[1])
    halves = form((np.repeat(rows.data / 2, 2), np.repeat(rows.indices, 2), 2 * rows.indptr), rows.shape)
    assert path.predict(halves) == pytest.approx(path.predict(rows))
    assert np.array_equal(halves.data, np.repeat(rows.data / 2, 2))
    rows.data[0] = np.nan
    with pytest.raises(ValueError, match="missing value"):
        path.predict(rows)


def test_numbers_mixed_with_text_are_refused():
    with pytest.raises(ValueError, match="'dose' of X holds a mixture"):
        ri.lasso(pd.DataFrame({"dose": [1.0, 2.0, "n/a", 3.0, 4.0, 5.0]}), Y)


@both_libraries
def test_decimals_are_numbers(frame):
    design, _ = read_design(frame({"price": [decimal.Decimal("1.5"), decimal.Decimal("2.25")]}))
    assert dense(design).ravel().tolist() == [1.5, 2.25]


@both_libraries
def test_predict_names_what_is_wrong(frame):
    fit = ri.lasso(frame(DATA), Y).fit(0.1)
    with pytest.raises(ValueError, match=r"'site'.*level 'd', unseen"):
        fit.predict(frame(DATA | {"site": list("abcdab")}))
    with pytest.raises(ValueError, match=r"missing columns.*'ill'"):
        fit.predict(frame({name: DATA[name] for name in ("dose", "site", "code")}))
    with pytest.raises(ValueError, match="'dose' of X holds text"):
        fit.predict(frame(DATA | {"dose": list("abcdab")}))


def test_duplicate_names_and_stray_indexes_are_refused():
    X = pd.DataFrame(DATA)
    with pytest.raises(ValueError, match="duplicate column name: 'dose'"):
        ri.lasso(X[["dose", "ill", "dose"]], Y)
    with pytest.raises(ValueError, match="index of y"):
        ri.lasso(X, pd.Series(Y)[::-1])
    with pytest.raises(TypeError, match="lazy frame"):
        ri.lasso(pl.LazyFrame(DATA), Y)
    with pytest.raises(ValueError, match="no rows"):
        ri.lasso(X[:0], Y)


def test_declared_order_is_kept_and_unused_levels_are_dropped():
    order = ["low", "mid", "high"]
    values = ["high", "low"]
    for X in (
        pd.DataFrame({"a": pd.Categorical(values, order)}),
        pl.DataFrame({"a": values}, schema={"a": pl.Enum(order)}),
    ):
        design, columns = read_design(X)
        assert columns.names == ["a=high"]
        assert dense(design).tolist() == [[1], [0]]


@pytest.mark.parametrize("form", [np.array, sp.csr_array, np.ndarray.tolist])
def test_categorical_on_arrays(form):
    X = form(np.column_stack([DATA["dose"], [1, 0, 2, 0, 1, 2], DATA["ill"], DATA["code"]]))
    design, columns = read_design(X, [1, 3])
    assert columns.names == ["x0", "x1=0", "x1=1", "x1=2", "x2", "x3=10"]
    np.testing.assert_array_equal(dense(design), CODED)
    np.testing.assert_array_equal(dense(read_new_rows(X, columns)), CODED)


def test_a_structured_array_is_a_frame():
    design, columns = read_design(np.rec.fromarrays(list(DATA.values()), names=list(DATA)), "code")
    assert columns.names == NAMES
    np.testing.assert_array_equal(dense(design), CODED)


def test_rows_of_mixed_values_can_be_predicted():
    _, columns = read_design(pd.DataFrame(DATA), "code")
    np.testing.assert_array_equal(dense(read_new_rows([[0.5, "b", True, 10]], columns)), CODED[:1])


@both_libraries
def test_many_levels_stay_sparse(frame, rng):
    codes = np.r_[np.arange(3000), rng.integers(3000, size=2000)]
    x = rng.standard_normal(5000)
    design, _ = read_design(frame({"shop": [f"s{code:04}" for code in codes], "x": x}))
    assert design.matrix().nnz == 10_000
    np.testing.assert_allclose(design.matmul(np.r_[np.arange(3000.0), 2.0]), codes + 2 * x)


def test_sparse_pandas_columns_stay_sparse():
    X = pd.get_dummies(pd.DataFrame(DATA)[["site", "dose"]], sparse=True).iloc[:, [1, 0, 2, 3]]
    matrix = read_design(X)[0].matrix()
    np.testing.assert_array_equal(matrix.toarray(), CODED[:, [1, 0, 2, 3]])


def test_per_column_arguments_count_the_callers_columns():
    fit = ri.lasso(pd.DataFrame(DATA), Y, factors={"site": 100}, unpenalized="dose", categorical=3).fit(0.05)
    by_hand = ri.lasso(CODED, Y, factors=[0, 100, 100, 100, 1, 1]).fit(0.05)
    np.testing.assert_allclose(fit.predict(pl.DataFrame(DATA)), by_hand.predict(CODED), atol=1e-5)


def test_arrays_do_not_import_narwhals():
    code = "import sys, riata; riata.lasso([[1.], [2.]], [1., 2.]); assert 'narwhals' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
