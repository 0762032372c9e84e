"""A fit has just the attributes that apply to its model."""

import copy
import pickle
import pydoc

import numpy as np
import pytest

import riata as ri

COX = {"ties", "baseline_hazard", "survival", "concordance"}
OVERLAPPING = [[0, 1, 2], [2, 3]]
CASES = {
    "lasso": (lambda X, y: ri.lasso(X, y), set()),
    "logistic": (lambda X, y: ri.lasso(X, ri.Binomial(y > 0)), {"classes"}),
    "theta": (lambda X, y: ri.lasso(X, ri.NegativeBinomial(np.round(y**2))), {"theta"}),
    "zeros": (lambda X, y: ri.lasso(X, ri.ZeroInflatedPoisson(np.round(y**2))), {"zero_probability"}),
    "cox": (lambda X, y: ri.lasso(X, ri.Cox(np.exp(y), y < 2)), COX),
    "hinge": (lambda X, y: ri.lasso(X, ri.Hinge(y > 0)), {"classes", "margin", "support_vectors"}),
    "groups": (lambda X, y: ri.Model(X, y, ri.Group([0, 0, 1, 1])), {"active_groups", "latent"}),
    "overlap": (lambda X, y: ri.Model(X, y, ri.Group(OVERLAPPING)), {"active_groups"}),
    "latent": (lambda X, y: ri.Model(X, y, ri.LatentOverlap(OVERLAPPING)), {"active_groups", "latent"}),
    "fused cox": (
        lambda X, y: ri.Model(X, ri.Cox(np.exp(y), y < 2), ri.Fused()),
        {"segments", "segment_labels", *COX},
    ),
    "signal": (lambda X, y: ri.fused_signal(y), {"segments", "segment_labels"}),
}
OPTIONAL = set().union(*(names for _, names in CASES.values()))


@pytest.mark.parametrize("case", CASES)
def test_a_fit_offers_what_applies_and_nothing_else(case, small):
    build, expected = CASES[case]
    path = build(*small).path(lams=[0.1])
    fit = path[0]
    thawed = pickle.loads(pickle.dumps(fit))
    twice = pickle.loads(pickle.dumps(thawed))
    for each in (fit, thawed, twice, pickle.loads(pickle.dumps(path))[0], copy.deepcopy(fit)):
        assert isinstance(each, ri.Fit)
        assert type(each) is type(fit)
        assert OPTIONAL & set(dir(each)) == expected
        assert {name for name in OPTIONAL if hasattr(each, name)} == expected
        for name in expected - COX:
            np.testing.assert_equal(getattr(each, name), getattr(fit, name))


def test_an_attribute_that_does_not_apply_says_which_models_have_it(small):
    fit = ri.lasso(*small).fit(0.1)
    for name, models in (
        ("survival", "Cox"),
        ("margin", "Hinge"),
        ("segments", "Fused"),
        ("latent", "Group"),
    ):
        with pytest.raises(AttributeError, match=f"no {name}.*{models}"):
            getattr(fit, name)
    with pytest.raises(AttributeError, match="no attribute 'coefs'"):
        _ = fit.coefs
    text = pydoc.render_doc(type(fit)).lower()
    assert not [word for word in ("hazard", "margin", "segment", "group") if word in text]
