import numpy as np
import pytest

import riata as ri


def test_the_table_holds_the_kkt_conditions(small):
    X, y = small
    fit = ri.lasso(X, y).fit(0.3)
    table = fit.explain()
    assert list(table["name"]) == ["x0", "x1", "x2", "x3"]
    assert table["gradient"] == pytest.approx(X.T @ (fit.predict(X) - y) / 20)
    assert table["threshold"] == pytest.approx(0.3)
    assert table["gradient"] + table["threshold"] * table["subgradient"] == pytest.approx(0, abs=1e-9)
    assert [condition.holds for condition in table.conditions] == [True] * 4
    assert list(table.to_frame("pandas").columns) == list(table.columns)


def test_a_student_sees_which_condition_fails(small):
    model = ri.lasso(*small, bounds=(None, 2.5))

    def failing(coef):
        table = model.explain(coef, small[1].mean() - small[0].mean(axis=0) @ coef, 0.3)
        return {condition.name for condition in table.conditions if not condition.holds}

    best = model.fit(0.3).coef
    assert failing(0 * best) == {"stationarity", "dual feasibility"}
    assert failing(1.02 * best) == {"stationarity", "complementary slackness"}
    assert failing(0.98 * best) == {"stationarity", "dual feasibility", "complementary slackness"}
    assert "primal feasibility" in failing(np.array([3.0, 0, 0, 0]))


def test_a_smooth_model_can_fail_only_stationarity(small):
    table = ri.Model(*small, ri.Ridge()).explain([1, 0, 0, 0], 0, 0.3)
    assert [condition.holds for condition in table.conditions] == [False, True, True, True]


def test_a_slack_constraint_with_a_multiplier_fails_slackness(small):
    model = ri.Model(*small, ri.Ridge(), constraints=lambda b: [b[0] + b[1] <= 1])
    table = model.explain([0.5, -0.5, 0, 0], 0, 0.1)
    assert table.limits[0].slack * table.limits[0].multiplier > 0.01
    assert not table.conditions[3].holds


def test_a_groups_conditions_speak_of_norms(small):
    table = ri.group_lasso(*small, list("AABB")).fit(0.3).explain()
    assert "gradient = threshold * subgradient" in table.conditions[0].statement
    assert table["gradient"] == pytest.approx(table["threshold"] * table["subgradient"])


def test_a_signals_edges_are_differences_of_the_fit(small):
    y = small[1][:4]
    fit = ri.fused_signal(y).fit(0.3)
    table = fit.explain()
    assert list(table["name"]) == ["b[1] - b[0]", "b[2] - b[1]", "b[3] - b[2]"]
    assert table["coef"] == pytest.approx(np.diff(fit.coef))
    assert -table["gradient"] == pytest.approx(np.cumsum(fit.coef - y)[:-1])
    assert table.plot().get_ylabel() == "dual variable"


@pytest.mark.parametrize("penalty", [ri.Ridge(), ri.L1()], ids=["ridge", "l1"])
def test_the_hinge_has_the_slackness_of_its_margins(small, penalty):
    X, y = small
    fit = ri.Model(X, ri.Hinge(y > 0), penalty).fit(0.1)
    margins = np.sign(y) * fit.predict(X, kind="link")
    _, _, dual, slackness = fit.explain().conditions
    assert "from 0 to 1" in dual.evidence
    assert f"{np.sum(margins > 1.0001)} rows are beyond the margin" in slackness.evidence
    assert f"{np.sum(margins < 0.9999)} inside it" in slackness.evidence
    assert ("b_j is non-zero" in slackness.statement) == isinstance(penalty, ri.L1)


def test_a_quantile_has_the_slackness_of_its_residuals(small):
    X, y = small
    fit = ri.lasso(X, ri.Quantile(y, 0.8)).fit(0.1)
    _, _, dual, slackness = fit.explain().conditions
    assert "from -0.2 to 0.8" in dual.evidence
    assert f"{np.sum(y - fit.predict(X) > 1e-4)} rows are above the fit" in slackness.evidence


def test_slack_and_multipliers(small):
    fit = ri.lasso(*small).fit(bound=1)
    (limit,) = fit.explain().limits
    assert (limit.slack, limit.multiplier) == pytest.approx((0, fit.lam), abs=1e-9)

    def objective(upper):
        return ri.lasso(*small, bounds=(None, upper)).fit(0.3).objective

    limit = ri.lasso(*small, bounds=(None, 1)).fit(0.3).explain().limits[0]
    assert limit.multiplier == pytest.approx((objective(1 - 1e-5) - objective(1 + 1e-5)) / 2e-5)


def test_a_model_shows_its_objective(small):
    model = ri.Model(*small, ri.L1() + ri.Ridge().fixed(2))
    assert "lam * sum |b_j| + 2 * sum b_j^2 / 2" in repr(model)
    assert r"\lambda\,\lVert\beta\rVert_1" in model._repr_latex_()


def test_users_text_stays_text(small):
    import pandas as pd

    X, y = small
    cv = ri.lasso(pd.DataFrame(X, columns=[r"$\oops{$", "<b>", "_c", "d"]), y).cv(3, lams=[1, 0.1, 0])
    table = cv.path[1].explain()
    assert "<b>" not in table._repr_html_()
    for drawn in (cv, cv.path, table):
        drawn.plot().figure.canvas.draw()
    assert {text.get_text() for text in cv.path.plot().texts} == {r"\$\oops{\$", "<b>", "_c", "d"}


def test_a_wide_path_names_only_a_few_curves(rng):
    X = rng.standard_normal((40, 2000))
    path = ri.lasso(X, X[:, :3].sum(axis=1)).path(n_lams=20)
    assert len(path.plot(against="norm", labels=3).texts) == 3
    assert len(path[-1].explain().plot().texts) <= 8
