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
    assert "primal feasibility" in failing(np.array([3.0, 0, 0, 0]))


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
