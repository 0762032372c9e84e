"""Unseen levels, two-level factors and a changed X, in the models that are not linear in their columns."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riata as ri

rng = np.random.default_rng(0)
FLAG = rng.random(60) < 0.3
FRAME = pd.DataFrame(
    {"a": rng.random(60), "site": np.resize(list("uvw"), 60), "flag": np.where(FLAG, "yes", "no")}
)
Y = np.sin(4 * FRAME.a) + 2 * (FRAME.site == "u") + FLAG + 0.1 * rng.standard_normal(60)
NEW = FRAME[:3].assign(site=["u", "isle", "isle"])


def kernel(X, y, **options):
    return ri.svm(X, ri.Quantile(y), kernel="rbf", **options)


every_model = pytest.mark.parametrize(
    "factory", [ri.lasso, ri.spam, ri.cosso, partial(kernel, standardize=True)]
)


@every_model
def test_an_unseen_level_is_an_error_unless_it_is_to_be_zero(factory):
    path = factory(FRAME, Y).path([0.01, 0.003])
    expected = path[1].predict(NEW, unseen="zero")
    assert expected[0] == pytest.approx(path[1].predict(NEW[:1])[0])
    for each in (path, pickle.loads(pickle.dumps(path))):
        assert_allclose(each.predict(NEW, unseen="zero")[1], expected)
        with pytest.raises(ValueError, match="isle"):
            each.predict(NEW)
    with pytest.raises(ValueError, match="unseen must be"):
        path.predict(NEW, unseen="warn")


@pytest.mark.parametrize("options", [{}, {"unpenalized": "site"}])
def test_an_unseen_level_has_a_component_of_zero(options):
    fit, new = ri.spam(FRAME, Y, **options).fit(0.01), NEW.assign(flag=["yes", "no", "unsure"])
    parts = {name: fit.component(name, new[name], unseen="zero") for name in new}
    assert parts["site"][0] > 1
    assert_array_equal(parts["site"][1:], 0)
    assert_allclose(fit.predict(new, unseen="zero"), fit.intercept + sum(parts.values()))
    with pytest.raises(ValueError, match="isle"):
        fit.component("site", new.site)


@every_model
def test_two_levels_are_a_boolean_whichever_is_the_reference(factory):
    flagged = FRAME.assign(flag=FLAG)
    expected = factory(flagged, Y).fit(0.01).predict(flagged)
    for reference in (None, {"flag": "yes", "site": "v"}):
        assert_allclose(factory(FRAME, Y, reference=reference).fit(0.01).predict(FRAME), expected, atol=1e-4)


def test_a_plot_names_both_levels():
    (panel,) = ri.spam(FRAME, Y, reference={"flag": "yes"}).fit(0.01).plot_components("flag")
    assert [label.get_text() for label in panel.get_xticklabels()] == ["yes", "no"]
    assert np.diff(panel.lines[-1].get_ydata()) < -0.5


def test_a_changed_x_gives_the_old_answer_or_an_error():
    X = rng.standard_normal((60, 4200))
    y, new = X[:, 0] > 0, X[:3].copy()
    linear, radial = ri.svm(X, y).fit(1.0), ri.svm(X, y, kernel="rbf")
    tall = rng.standard_normal((63_000, 4))
    additive = ri.spam(tall, tall[:, 0], df=2).fit(0.5)
    expected = radial.fit(0.01).predict(new)
    X[17, 33], tall[17, 3] = 500.0, 500.0
    assert_array_equal(radial.fit(0.01).predict(new), expected)
    views = (lambda: linear.support_vectors, linear.explain, lambda: additive.component(0))
    for view in (*views, additive.plot_components, lambda: radial.cv(2, [0.1])):
        with pytest.raises(RuntimeError, match="changed"):
            view()
