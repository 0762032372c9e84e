"""How factors are coded, identified and told from other text."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import riata as ri
from riata.data.read import read_design, read_new_rows


@pytest.fixture
def table(rng):
    X = pd.DataFrame(
        {
            "x": rng.standard_normal(150),
            "site": rng.choice(["north", "south", "west"], 150),
            "flag": rng.choice(["no", "yes"], 150, p=[0.8, 0.2]),
            "arm": pd.Categorical(rng.choice(["low", "mid", "high"], 150), ["low", "mid", "high"]),
        }
    )
    eta = X.x + (X.site == "west") - (X.arm == "mid") + (X.flag == "yes")
    return X, (eta + rng.standard_normal(150)).to_numpy()


def coefficients(fit):
    return dict(zip(fit.names, fit.coef, strict=True))


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: ri.lasso(X, y, standardize=True),
        lambda X, y: ri.lasso(X, y, intercept=False),
        lambda X, y: ri.group_lasso(X, y, standardize=True),
        lambda X, y: ri.spam(X, y),
        lambda X, y: ri.svm(X, y > 0, kernel="gaussian", standardize=True),
    ],
)
def test_two_levels_are_a_boolean(table, build):
    X, y = table
    boolean = X.assign(flag=X.flag == "yes")
    fit = build(X, y).fit(0.05)
    expected = build(boolean, y).fit(0.05)
    np.testing.assert_array_equal(fit.coef, expected.coef)
    np.testing.assert_array_equal(fit.predict(X), expected.predict(boolean))


def test_two_levels_are_named_for_the_second(table):
    X, y = table
    yes = ri.lasso(X[["flag"]], y).fit(0.01)
    for other in (
        ri.lasso(X[["flag"]], y, reference={"flag": "yes"}),
        ri.lasso(X[["flag"]].astype(pd.CategoricalDtype(["yes", "no"])), y),
        ri.lasso(pl.DataFrame({"flag": X.flag.tolist()}, {"flag": pl.Enum(["yes", "no"])}), y),
    ):
        assert (yes.names, other.names) == (["flag=yes"], ["flag=no"])
        np.testing.assert_allclose(other.fit(0.01).coef, -yes.coef)


LOSSES = {
    "gaussian": lambda y: y,
    "binomial": lambda y: ri.Binomial(y > 0),
    "multinomial": lambda y: ri.Multinomial(np.digitize(y, [-0.5, 0.8])),
    "cox": lambda y: ri.Cox(np.exp(-y), np.ones(len(y))),
    "quantile": ri.Quantile,
}


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("loss", LOSSES)
def test_at_lam_0_each_factor_has_treatment_contrasts(table, loss, solver):
    X, y = table
    model = ri.lasso(X, LOSSES[loss](y), standardize=True, reference={"site": "south"})
    path = model.path([0.01, 0], solver=solver)
    dummies = pd.get_dummies(X, prefix_sep="=").drop(columns=["site=south", "flag=no", "arm=low"])
    expected = ri.lasso(dummies, LOSSES[loss](y)).fit(0)
    fit = path[1]
    found = coefficients(fit)
    assert not np.any([found.pop("site=south"), found.pop("arm=low")])
    assert path.ok and model.certify(fit.coef, fit.intercept, 0, tol=1e-5).ok
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    np.testing.assert_allclose(path[0].objective, model.fit(0.01).objective, rtol=1e-6)
    if loss != "quantile":  # whose solution need not be unique
        errors = np.array(list(found.values())) - expected.coef
        if loss == "multinomial":  # only differences between the classes count
            errors = np.diff(errors)
        np.testing.assert_allclose(errors, 0, atol=1e-3)
        np.testing.assert_allclose(fit.predict(X), expected.predict(dummies), rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda X, y: ri.lasso(X, y, unpenalized="site"),
        lambda X, y: ri.elastic_net(X, y, factors={"site": 0}),
        lambda X, y: ri.mcp(X, y, unpenalized="site"),
        lambda X, y: ri.group_lasso(X, y, weights={"site": 0}),
        lambda X, y: ri.group_lasso(X, y, orthonormalize=True, unpenalized="site"),
        lambda X, y: ri.lasso(X, y, unpenalized="site", bounds=(0, None)),
        lambda X, y: ri.lasso(X, y, unpenalized="site", constraints=lambda b: [b[0] <= 0.5, b[1] <= b[2]]),
        lambda X, y: ri.Model(X, y, ri.CustomPenalty(cp.norm2), unpenalized="site"),
    ],
)
def test_an_unpenalised_factor_is_zero_at_its_first_level(table, build):
    model = build(*table)
    path = model.path([0.3, 0.03])
    for fit in path:
        assert fit.coef[1] == 0 and fit.coef[3] > 0.3
        assert model.certify(fit.coef, fit.intercept, fit.lam, tol=1e-5).ok
    if model.declaration.problem.convex:
        written = model.problem(0.03)
        written.solve("CLARABEL")
        np.testing.assert_allclose(written.var_dict["coef"].value[:4], path[1].coef[:4], atol=1e-3)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["gaussian", "multinomial", "quantile"])
def test_a_solution_with_another_reference_is_certified(table, loss, intercept):
    X, y = table
    options = {"unpenalized": ["site", "arm"], "intercept": intercept}
    model = ri.lasso(X, LOSSES[loss](y), **options)
    other = ri.lasso(X, LOSSES[loss](y), reference={"site": "west", "arm": "mid"}, **options).fit(0.02)
    assert other.coef[1].any() and other.objective == pytest.approx(model.fit(0.02).objective)
    assert model.certify(other.coef, other.intercept, 0.02, tol=1e-5).ok
    wrong = other.coef.copy()
    wrong.reshape(len(wrong), -1)[5, 0] += 0.5
    assert not model.certify(wrong, other.intercept, 0.02).ok


def test_orthonormalised_groups_at_lam_0(table):
    model = ri.group_lasso(table[0], ri.Quantile(table[1]), orthonormalize=True)
    fit = model.fit(0)
    assert fit.coef[1] == 0 and model.certify(fit.coef, fit.intercept, 0).ok


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda data: pd.DataFrame(data, dtype=object)])
def test_booleans_are_recorded(frame):
    assert read_design(frame({"a": [0, 1], "b": [True, False], "c": ["u", "v"]}))[1].booleans == {1}


def test_what_already_settles_a_factor_holds(table):
    X, y = table
    summed = ri.lasso(X, y, unpenalized="site", constraints=lambda b: [cp.sum(b[1:4]) == 0]).fit(0.05)
    assert abs(summed.coef[1:4].sum()) < 1e-6
    assert summed.objective == pytest.approx(ri.lasso(X, y, unpenalized="site").fit(0.05).objective)
    positive = ri.lasso(X, y, bounds=(0, None)).fit(0)
    assert positive.coef.min() == 0 and coefficients(positive)["arm=mid"] == 0
    assert positive.objective == pytest.approx(ri.lasso(X, y).fit(0).objective)
    ridged = ri.Model(X, y, ri.L1() + ri.Ridge().fixed(0.1)).fit(0)
    np.testing.assert_allclose(ridged.coef, ri.ridge(X, y).fit(0.1).coef, atol=1e-5)
    least = np.abs(ri.lasso(X, y).fit(1e-9).coef).sum()
    within = ri.lasso(X, y, reference={"site": "west"}).fit(bound=1.01 * least)
    assert within.certificate.ok and np.abs(within.coef).sum() <= 1.01 * least * (1 + 1e-8)


def test_with_no_intercept_one_factor_or_a_constant_takes_its_place(table):
    X, y = table
    usual = ri.lasso(X, y).fit(0)
    fit = ri.lasso(X, y, intercept=False).fit(0)
    np.testing.assert_allclose(fit.coef[1:4], usual.coef[1:4] + usual.intercept, atol=1e-4)
    np.testing.assert_allclose(fit.coef[4:], usual.coef[4:], atol=1e-4)
    ones = ri.lasso(X.assign(two=2.0), y, intercept=False).fit(0)
    np.testing.assert_allclose(ones.coef, [*usual.coef, usual.intercept / 2], atol=1e-4)


def test_rows_that_lack_the_reference_level_use_their_first(table):
    X, y = table
    kept = (X.site != "north").to_numpy()
    fit = ri.lasso(X, ri.Gaussian(y, weights=kept * 1.0), unpenalized="site").fit(0.05)
    expected = ri.lasso(X[kept], y[kept], unpenalized="site").fit(0.05)
    np.testing.assert_allclose(fit.coef[1:4], [0, 0, coefficients(expected)["site=west"]], atol=1e-5)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"site": "east"}, "'east', which no row has"),
        ({"x": 0}, "not a factor"),
        ({"z": 0}, "unknown"),
        ("west", "must map"),
    ],
)
def test_a_bad_reference_is_named(table, reference, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ri.lasso(*table, reference=reference)


def test_unseen_and_declared_levels():
    declared = ["low", "mid", "high", "top"]
    data = {"arm": ["low", "mid", "high"], "flag": ["no", "yes", "no"]}
    for X in (
        pd.DataFrame(data).astype({"arm": pd.CategoricalDtype(declared)}),
        pl.DataFrame(data).cast({"arm": pl.Enum(declared)}),
    ):
        columns = read_design(X)[1]
        new = pd.DataFrame({"arm": ["top"], "flag": ["yes"]})
        np.testing.assert_array_equal(read_new_rows(new, columns).matrix(), [[0, 0, 0, 1]])
        new = pd.DataFrame({"arm": ["odd", "mid"], "flag": ["yes", "maybe"]})
        with pytest.raises(ValueError, match="'arm' of X has the level 'odd'"):
            read_new_rows(new, columns)
        np.testing.assert_array_equal(
            read_new_rows(new, columns, "zero").matrix(), [[0, 0, 0, 1], [0, 1, 0, 0]]
        )
        with pytest.warns(UserWarning, match="'odd'.*'maybe'") as caught:
            read_new_rows(new, columns, "warn")
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("values", "what"),
    [
        (["1.5", "2", "?"], "numbers"),
        (["3", "4", "n/a", " 5"], "numbers"),
        (["1,200", "13,400.5", "950"], "numbers"),
        (["$5", "-$1,000.00", "(20)", "3,50 €"], "numbers"),
        (["12%", "7.5 %", "1e-3"], "numbers"),
        ([*map(str, range(12)), "see note"], "numbers"),
        ([f"{k} kg" for k in range(12)], "numbers"),
        (["2024-01-05", "2024-01-06T10:00:00Z", ""], "dates"),
        (["1/5/2024", "05.01.24", "Jan 5, 2024", "5-Jan-24", "Friday, 5th January 2024 9:30 pm"], "dates"),
        (["2024-01", "2024-02", "2024Q1", "March 2024"], "dates"),
        (["09:30", "17:45:10"], "dates"),
        ([f"P{k:03}" for k in range(40)], "an ID"),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_dates_and_ids_held_as_text_are_refused(frame, values, what):
    data = {"odd": np.resize(values, 40).tolist()}
    with pytest.raises(ValueError, match=rf"column 'odd' .*{what}.*categorical=\['odd'\]"):
        read_design(frame(data))
    assert len(read_design(frame(data), "odd")[1].levels_of(0)) == len(values)
    assert read_design(pd.DataFrame(data, dtype="category"))[1].has_factors


@pytest.mark.parametrize(
    "values",
    [
        ["1st", "2nd", "3rd"],
        ["0-9", "10-19", "20-29", "30+"],
        ["0", "1", "2", "3+"],
        ["<5", "5-10", ">10"],
        ["2", "4", "more"],
        ["Jan", "Feb", "Mar"],
        ["2008-09", "2009-10", "2010-11"],
        ["4wd", "fwd", "?"],
        ["none", "unknown"],
        [f"{k}th" for k in range(4, 20)],
    ],
)
def test_other_text_is_a_factor(values):
    assert sorted(read_design(pd.DataFrame({"f": np.resize(values, 40)}))[1].levels_of(0)) == sorted(values)
