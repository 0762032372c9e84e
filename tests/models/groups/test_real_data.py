"""Cross-checks against cvxpy on public data."""

import numpy as np
import pytest

import riata as ri


@pytest.mark.parametrize("orthonormalize", [False, True])
@pytest.mark.parametrize(("response", "loss"), [("bwt", ri.Gaussian), ("low", ri.Binomial)])
def test_birthwt_factors(data, response, loss, orthonormalize):
    table = data("birthwt.csv")
    options = {"categorical": ["ptl", "ftv"], "standardize": True, "orthonormalize": orthonormalize}
    model = ri.group_lasso(table.drop(columns=["bwt", "low"]), loss(table[response]), **options)
    report = model.cross_check(0.6 * model.lam_max)
    assert report.ok, report
    assert report.fast.active_groups == report.reference.active_groups
    assert "ftv" not in report.fast.active_groups != []
    assert model.cv(folds=3, n_lams=10).fit_min.certificate.ok


def test_yeast_multitask(data):
    yeast = data("yeast.npz")
    model = ri.multitask_lasso(yeast["X"][:, 70:], yeast["y"][:, ::3], standardize=True)
    report = model.cross_check(0.2 * model.lam_max)
    assert report.ok, report
    assert np.array_equal(report.fast.support, report.reference.support)
    path = ri.multitask_lasso(yeast["X"], yeast["y"], standardize=True).path(min_ratio=0.01)
    assert all(path[i].certificate.ok for i in range(100))


def test_p53_pathways(data):
    p53 = data("p53.npz")
    X, loss = np.log2(p53["X"]), ri.Binomial(p53["y"])
    pathways = {
        name: np.flatnonzero(row) for name, row in zip(p53["group_names"], p53["groups"], strict=True)
    }
    whole = ri.overlap_group_lasso(X, loss, pathways, standardize=True)
    path = whole.path()
    assert all(path[i].certificate.ok for i in range(100))
    assert whole.certify(path[99].coef, path[99].intercept, path[99].lam).ok

    # The pathways that the path ever uses give the same fit, in a problem that cvxpy solves quickly.
    used = np.isin(p53["group_names"], [name for i in range(0, 100, 5) for name in path[i].active_groups])
    genes = p53["groups"][used].any(axis=0)
    report = ri.overlap_group_lasso(
        X[:, genes], loss, p53["groups"][used][:, genes], standardize=True
    ).cross_check(path.lams[30])
    assert report.ok, report
    assert report.reference.objective == pytest.approx(path[30].objective, rel=1e-8)
