"""Saved models predict to the last digit, old files still open, and damaged ones are refused.

The files in `saved/` are never changed. Run this module as a script to add those of a new case.
"""

import copy
import datetime as dt
import json
import pickle
from decimal import Decimal
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import riata as ri
from riata.results.saved.document import VERSION, checksum

FIXTURES = Path(__file__).parent / "saved"
rng = np.random.default_rng(0)
N = 40
A = rng.standard_normal((N, 6))
SPARSE = sp.csr_array(A * (abs(A) > 0.5))
T = pd.DataFrame(A[:, :3], columns=["age", "dose", "noise"]).assign(
    site=rng.choice(["north", "south", "wést"], N), sex=rng.choice(["f", "m"], N), flag=A[:, 3] > 0
)
GAPS = T.assign(age=T["age"].mask(A[:, 4] > 1), site=T["site"].mask(A[:, 5] > 1))
Y = A[:, 0] - A[:, 1] ** 2 + 2 * (T["site"] == "south").to_numpy() + 0.5 * rng.standard_normal(N)
COUNTS = rng.poisson(np.exp(1 + 0.5 * A[:, 0]) * rng.exponential(size=N))
YES = np.where(Y + rng.standard_normal(N) > 0, "yes", "no")
GRADE = pd.Categorical.from_codes(
    np.digitize(Y + rng.standard_normal(N), [-1, 0.7]), ["low", "medium", "high"], ordered=True
)
TIME = np.ceil(10 * rng.exponential(np.exp(-A[:, 0])))
EVENT = rng.random(N) < 0.8
OFFSET = rng.uniform(0, 1, N)
DATES = pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(TIME, "D")
X_AXIS = np.sort(rng.uniform(0, 10, N))
NEW_X = np.append(X_AXIS[:3], [-1, 2.5, 5, 7.25, 12])
BY = ["a", "b"] * (N // 2)
IMPUTE = {"missing": "impute"}


class OwnPoisson(ri.Poisson):
    def mean(self, eta):
        return np.exp(eta)


def case(make, rows, **keywords):
    return make, rows, keywords


CASES = {
    "gaussian": case(lambda: ri.lasso(A, Y).path()[20], A),
    "sparse": case(lambda: ri.lasso(SPARSE, Y).cv(3).fit_min, SPARSE),
    "null": case(lambda: ri.lasso(T, Y).fit(99), T),
    "imputed": case(lambda: ri.lasso(GAPS, Y, **IMPUTE).fit(0.02), GAPS.assign(dose=T["dose"].mask(Y > 0))),
    "multitask": case(lambda: ri.multitask_lasso(T, np.c_[Y, COUNTS]).fit(0.3), T),
    **{
        link: case(lambda link=link: ri.lasso(T, ri.Binomial(YES, link=link)).fit(0.03), T)
        for link in ("logit", "probit", "cloglog", "cauchit")
    },
    "multinomial": case(lambda: ri.lasso(T, ri.Multinomial(GRADE)).fit(0.03), T),
    "ordinal": case(lambda: ri.lasso(T, ri.Ordinal(GRADE)).fit(0.03), T),
    "poisson": case(lambda: ri.lasso(T, OwnPoisson(COUNTS, offset=OFFSET)).fit(0.1), T, offset=OFFSET),
    "negative_binomial": case(lambda: ri.lasso(A, ri.NegativeBinomial(COUNTS)).fit(0.1), A),
    "zero_inflated": case(lambda: ri.lasso(A, ri.ZeroInflatedPoisson(COUNTS)).fit(0.1), A),
    "tweedie": case(lambda: ri.lasso(A, ri.Tweedie(COUNTS)).fit(0.1), A),
    "cox": case(
        lambda: ri.lasso(T, ri.Cox(TIME, EVENT, strata=BY, offset=OFFSET)).fit(0.05), T, offset=OFFSET
    ),
    "cox_dates": case(lambda: ri.lasso(A, ri.Cox(DATES, EVENT)).fit(0.05), A),
    "custom": case(lambda: ri.lasso(A, ri.CustomLoss(lambda eta, y: cp.abs(y - eta), Y)).fit(0.1), A),
    "adaptive": case(lambda: ri.adaptive_lasso(A, Y, initial=np.arange(6.0)).fit(0.1), A),
    "natural_spline": case(lambda: ri.spam(GAPS, Y, basis="natural", **IMPUTE).fit(0.02), GAPS),
    "b_spline": case(lambda: ri.spam(T, ri.Multinomial(GRADE), basis="polynomial").fit(0.05), T),
    "sobolev": case(lambda: ri.cosso(A, Y).fit(0.02), 2 * A),
    "additive_gaussian": case(lambda: ri.cosso(T, Y, kernel="gaussian").fit(0.05), T),
    "linear_svm": case(lambda: ri.svm(T, YES).fit(0.1), T),
    "gaussian_kernel": case(lambda: ri.svm(GAPS, YES, kernel="gaussian", **IMPUTE).fit(0.02), GAPS),
    "laplacian_kernel": case(lambda: ri.svm(SPARSE, YES, kernel="laplacian").fit(0.02), SPARSE),
    "polynomial_kernel": case(lambda: ri.svm(A, YES, kernel="polynomial", standardize=True).fit(1), A),
    "centred_kernel": case(lambda: ri.svm(A + 100, YES, kernel="polynomial", degree=2).fit(1e4), A + 100),
    "precomputed": case(lambda: ri.svm(A @ A.T, YES, kernel="precomputed").fit(0.1), A @ A.T),
    "steps": case(lambda: ri.fused_signal(Y, by=BY).fit(1.0), NEW_X, by=BY[:8]),
    "isotonic": case(lambda: ri.isotonic(Y + X_AXIS, X_AXIS.round()).fit(), NEW_X),
    "trend": case(lambda: ri.trend_filter(Y, X_AXIS, degree=2, by=BY).fit(0.1), NEW_X, by=BY[:8]),
    "count_trend": case(
        lambda: ri.trend_filter(ri.Poisson(COUNTS, offset=OFFSET), X_AXIS).fit(1.0), NEW_X, offset=OFFSET[:8]
    ),
    "image": case(lambda: ri.total_variation(A).fit(0.3), None),
    "regressor": case(lambda: ri.SparseRegressor(ri.ElasticNet(0.5), 0.2, **IMPUTE).fit(GAPS, Y), GAPS),
    "regressor_tasks": case(lambda: ri.SparseRegressor(lam=0.2).fit(A, np.c_[Y, COUNTS]), A),
    "classifier": case(lambda: ri.SparseClassifier(lam=0.05, unpenalized=["age"]).fit(T, YES), T),
    **{
        f"classifier_{scheme}": case(
            lambda scheme=scheme: ri.SparseClassifier(lam=0.05, multi_class=scheme, **IMPUTE).fit(
                GAPS, GRADE
            ),
            GAPS,
        )
        for scheme in ("multinomial", "ordinal", "ovr", "ovo")
    },
    "cox_estimator": case(lambda: ri.SparseCox(lam=0.05).fit(T, (TIME, EVENT)), T),
}
LABELS = [
    *(1, 2.5, 2**70, "text", b"\xff", float("inf"), Decimal("1.10"), ("a", 1)),
    *(dt.date(2024, 2, 29), dt.time(9, 30), dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC), dt.timedelta(days=2)),
    *(pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timedelta("36h")),
    *(pd.Interval(0, 1.5), pd.Period("2024Q1")),
]
LABELLED = pd.DataFrame(
    {("level", 0): pd.Categorical.from_codes(np.arange(N) % 16, pd.Index(LABELS, dtype=object))}
)


def labelled_fit():
    days = np.array(["2024-01-01", "2025-01-01"], "datetime64[ns]")
    return ri.ridge(LABELLED, ri.Binomial(days[1 * (Y > 0)])).fit(0.01)


def outputs(model, rows, keywords):
    """Everything that a fit or an estimator predicts, by name."""
    found = {"predict": model.predict(rows, **keywords)}
    if hasattr(model, "get_params"):
        methods = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
        found |= {name: getattr(model, name)(rows) for name in methods}
        found |= {"coef": model.coef_, "names": model.coef_names_, "lam": model.lam_}
        return found | ({"survival": model.survival(rows, [1, 5])} if hasattr(model, "survival") else {})
    found |= {"link": model.predict(rows, kind="link", **keywords), "coef": model.coef, "names": model.names}
    found |= {"intercept": model.intercept, "summary": model.summary()}
    if hasattr(model, "classes"):
        found["class"] = model.predict(rows, kind="class", **keywords)
    if "ties)" in model.summary():
        times = ([1, 5], "b") if keywords else (DATES[:3],)
        found["survival"] = model.survival(rows, *times, **keywords)
    return found


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return ri.load(folder / "model.json")


@pytest.mark.fallback
@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_predicts_to_the_last_digit(name, tmp_path):
    make, rows, keywords = CASES[name]
    fit = make()
    expected = outputs(fit, rows, keywords)
    loaded = reloaded(fit, tmp_path)
    first = (tmp_path / "model.json").read_text()
    np.testing.assert_equal(outputs(loaded, rows, keywords), expected)
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_equal(outputs(reloaded(other, tmp_path), rows, keywords), expected)
        assert (tmp_path / "model.json").read_text() == first
    if isinstance(rows, pd.DataFrame) and hasattr(loaded, "needs"):
        narrow = rows[loaded.needs[::-1]]
        np.testing.assert_array_equal(loaded.predict(narrow, **keywords), expected["predict"])
    if isinstance(rows, np.ndarray):
        np.testing.assert_array_equal(
            loaded.predict(np.asfortranarray(rows), **keywords), expected["predict"]
        )
    assert [file.name for file in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*/*.expected.json")), ids=lambda file: file.name[:-14])
def test_every_file_of_an_earlier_release_opens(file):
    record = json.loads(file.read_text())
    rows = pd.DataFrame(record["rows"]) if isinstance(record["rows"], dict) else record["rows"]
    found = outputs(ri.load(str(file).replace(".expected", "")), rows, record["keywords"])
    for name, expected in record["outputs"].items():
        if np.asarray(expected).dtype.kind == "f":  # another machine may round its last digits otherwise
            np.testing.assert_allclose(found[name], expected, rtol=1e-9, atol=1e-11)
        else:
            np.testing.assert_array_equal(found[name], expected)


def test_every_case_has_a_fixture():
    assert [name for name in CASES if not list(FIXTURES.glob(f"*/{name}.expected.json"))] == []


def test_labels_keep_their_types(tmp_path):
    fit = labelled_fit()
    for loaded in (reloaded(fit, tmp_path), ri.load(FIXTURES / "v1" / "labels.json")):
        assert (loaded.names, loaded.needs) == (fit.names, [("level", 0)])
        np.testing.assert_allclose(loaded.predict(LABELLED), fit.predict(LABELLED), atol=1e-5)
        np.testing.assert_array_equal(loaded.classes, fit.classes, strict=True)


def test_digits_do_not_depend_on_how_rows_are_held(tmp_path, rng):
    X = rng.standard_normal((300, 900)) * (rng.random((300, 900)) < 0.7)
    fit = ri.lasso(X, X[:, :50].sum(axis=1)).fit(0.1)
    loaded = reloaded(fit, tmp_path)
    expected = fit.predict(X)
    spoiled = np.where(fit.coef == 0, np.nan, X)
    for rows in (
        np.asfortranarray(X),
        sp.csr_array(X),
        sp.csc_array(X),
        pl.DataFrame(X),
        X[:1],
        X[:7].tolist(),
    ):
        for model in (fit, loaded):
            found = model.predict(rows)
            np.testing.assert_array_equal(found, expected[: len(found)])
    np.testing.assert_array_equal(loaded.predict(spoiled), expected)
    with pytest.raises(ValueError, match="X has 3 columns, but the model was fitted with 900"):
        loaded.predict(X[:, :3])


def test_a_file_is_small_and_holds_no_rows(tmp_path, rng):
    X = sp.hstack([A, sp.random_array((N, 100_000), density=1e-4, random_state=rng)], format="csc")
    ri.lasso(X, ri.Gaussian(Y, weights=OFFSET)).fit(0.3).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert len(text) < 2_000
    assert not any(repr(value)[:10] in text for value in np.r_[A.ravel(), Y, OFFSET].tolist())


def test_code_is_not_saved(tmp_path):
    class Softplus(ri.Gaussian):
        def mean(self, eta):
            return np.logaddexp(0, eta)

    fit = ri.lasso(A, Softplus(Y)).fit(0.1)
    with pytest.warns(UserWarning, match="only with kind='link'"):
        loaded = reloaded(fit, tmp_path)
    np.testing.assert_array_equal(loaded.predict(A, kind="link"), fit.predict(A, kind="link"))
    with pytest.raises(ValueError, match="mean of its own"):
        loaded.predict(A)
    with pytest.raises(ValueError, match="kernel given as a function"):
        ri.svm(A, YES, kernel=lambda a, b: a @ b.T).fit(0.1).save(tmp_path / "model.json")
    assert ri.load(tmp_path / "model.json").summary() == fit.summary()  # the old file is whole


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        ri.load(FIXTURES / "v1" / "gaussian.json").save(tmp_path / "model.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_loaded_estimator_is_refitted_only_as_it_was():
    classifier = ri.load(FIXTURES / "v1" / "classifier.json")
    assert classifier.get_params() == ri.SparseClassifier(lam=0.05, unpenalized=["age"]).get_params()
    assert classifier.feature_names_in_.tolist() == list(T)
    narrow = T[classifier.fits_[0].needs]
    assert narrow.shape[1] < 6 and classifier.score(narrow, YES) == classifier.score(T, YES)
    with pytest.raises(ValueError, match="does not hold penalty"):
        clone(ri.load(FIXTURES / "v1" / "regressor.json")).fit(A, Y)


def test_an_ordinal_classifier_sorts_its_classes_but_models_their_order():
    classifier = ri.SparseClassifier(lam=0.05, multi_class="ordinal").fit(A, GRADE)
    fit = ri.lasso(A, ri.Ordinal(GRADE), standardize=True).fit(0.05, tol=1e-10)
    assert classifier.classes_.tolist() == ["high", "low", "medium"]
    np.testing.assert_allclose(classifier.predict_proba(A), fit.predict(A)[:, [2, 0, 1]], atol=1e-5)
    np.testing.assert_allclose(classifier.thresholds_, fit.thresholds, atol=1e-5)
    np.testing.assert_array_equal(classifier.predict(A), fit.predict(A, kind="class"))


def test_damaged_and_newer_files_are_refused(tmp_path):
    text = (FIXTURES / "v1" / "gaussian.json").read_text()
    path = tmp_path / "model.json"
    digit = text.index('"intercept":[') + 17
    spoiled = {
        text[:-40].encode(): "cut short",
        b"": "cut short",
        b"[" * 100_000: "not JSON",
        pickle.dumps([1]): "not JSON",
        b"[1]": "not a saved riata model",
        f"{text[:digit]}{(int(text[digit]) + 1) % 10}{text[digit + 1 :]}".encode(): "has been changed",
        text.replace('"factor":1.0', '"factor":NaN').encode(): "has been changed",
        text.replace('"version":1', '"version":99').encode(): "version 99, which is newer",
    }
    for content, message in spoiled.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            ri.load(path)
    path.write_text(
        json.dumps(json.loads(text), indent=2, sort_keys=True), encoding="utf-8-sig", newline="\r\n"
    )
    assert ri.load(path).lam == json.loads(text)["model"]["lam"]


def places(value):
    """The keys that lead to each value in a document; of a list, to its first entry."""
    keys = list(value) if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        yield (key,)
        yield from ((key, *rest) for rest in places(value[key]))


@pytest.mark.parametrize(
    "name", ["imputed", "cox", "natural_spline", "laplacian_kernel", "trend", "classifier_ordinal"]
)
def test_nonsense_under_a_right_checksum_is_refused_or_harmless(name, tmp_path):
    document = json.loads((FIXTURES / "v1" / f"{name}.json").read_text())
    del document["sha256"]
    _, rows, keywords = CASES[name]
    path = tmp_path / "model.json"
    refused = []
    for i, (*route, last) in enumerate(places(document)):
        for nonsense in ([None, "os.system", -1], [10**13, [], {"type": "x"}])[i % 2]:
            edited = holder = copy.deepcopy(document)
            for key in route:
                holder = holder[key]
            holder[last] = nonsense
            path.write_text(json.dumps(edited | {"sha256": checksum(edited)}))
            try:
                with np.errstate(all="ignore"):
                    ri.load(path).predict(rows, **keywords)
                refused.append(False)
            except ValueError:
                refused.append(True)
            except UserWarning:  # an estimator's, of a level that was renamed
                refused.append(False)
    assert np.mean(refused) > 0.5


def write_new_fixtures():
    folder = FIXTURES / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "labels.json").exists():
        labelled_fit().save(folder / "labels.json")
    for name, (make, rows, keywords) in CASES.items():
        if (folder / f"{name}.json").exists():
            continue
        fit = make()
        rows = None if rows is None else (rows.toarray() if sp.issparse(rows) else rows)[:8]
        keywords = {key: np.asarray(value[:8]).tolist() for key, value in keywords.items()}
        found = {key: np.asarray(value).tolist() for key, value in outputs(fit, rows, keywords).items()}
        if isinstance(rows, pd.DataFrame):
            listed = rows.astype(object).where(rows.notna(), None).to_dict("list")
        else:
            listed = np.asarray(rows).tolist()
        record = {"rows": listed, "keywords": keywords, "outputs": found}
        (folder / f"{name}.expected.json").write_text(json.dumps(record, allow_nan=False) + "\n")
        fit.save(folder / f"{name}.json")


if __name__ == "__main__":
    write_new_fixtures()
