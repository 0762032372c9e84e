"""A model is frozen when it is built, with all that the user's functions capture."""

import pickle
import threading
from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from written import data, soft

import riata as ri

X, Y = data()
LAMS = [0.3, 0.05]
STRENGTH = np.ones(1)


def of_global(b):
    return global_strength() * cp.norm1(b)


def global_strength():
    return STRENGTH[0]


class OfGlobal(ri.Penalty):
    def value(self, b):
        return self.strength() * abs(b).sum()

    def prox(self, v, step):
        return soft(v, step * self.strength())

    def strength(self):
        return STRENGTH[0]


def captured():
    """Ways to hold the number 1, and a function that changes them all."""
    parameter = cp.Parameter(nonneg=True, value=1.0)
    array = np.ones(6)
    number = 1.0
    settings = SimpleNamespace(table={"a": [1.0]}, lock=threading.Lock())
    scaled = 2 * parameter

    class Holder(ri.Penalty):
        strength = 1.0

        def expr(self, b):
            return self.strength * cp.norm1(b)

    def change():
        nonlocal number
        parameter.value = array[:] = number = settings.table["a"][0] = Holder.strength = STRENGTH[0] = 9.0

    def with_penalty(*functions):
        return lambda: ri.Model(X, Y, ri.CustomPenalty(*functions))

    def with_loss(fn):
        return lambda: ri.lasso(X, ri.CustomLoss(fn, Y))

    return change, {
        "parameter": with_penalty(lambda b: parameter * cp.norm1(b)),
        "expression": with_penalty(lambda b: scaled * cp.norm1(b) / 2),
        "array": with_penalty(partial(lambda w, b: w @ cp.abs(b), array)),
        "closure and prox": with_penalty(lambda b: number * cp.norm1(b), lambda v, t: soft(v, number * t)),
        "object": with_penalty(lambda b: settings.table["a"][0] * cp.norm1(b)),
        "global": with_penalty(of_global),
        "method": with_penalty(Holder().expr),
        "class attribute": lambda: ri.Model(X, Y, 0.5 * Holder() + 0.5 * ri.L1()),
        "numpy": lambda: ri.Model(X, Y, OfGlobal()),
        "constraint": lambda: ri.lasso(X, Y, constraints=lambda b: [b[0] >= parameter - 5]),
        "loss": with_loss(lambda eta, y: number * cp.square(eta - y) / 2),
        "parameter of an atom": with_loss(lambda eta, y: cp.huber(eta - y, 50 / parameter**2) / 2),
    }


@pytest.fixture(autouse=True)
def restore_global():
    yield
    STRENGTH[0] = 1.0


@pytest.mark.parametrize("name", captured()[1])
def test_later_changes_reach_no_fit_and_no_fold(name):
    change, builders = captured()
    model = builders[name]()
    lasso = ri.lasso(X, Y)
    change()
    np.testing.assert_allclose(model.fit(0.1).coef, lasso.fit(0.1).coef, atol=1e-6)
    np.testing.assert_allclose(model.cv(2, LAMS).mean, lasso.cv(2, LAMS).mean, rtol=1e-5)


@pytest.mark.parametrize("name", ["parameter", "global", "numpy", "loss"])
def test_a_pickled_model_stays_frozen(name):
    change, builders = captured()
    model = builders[name]()
    change()
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(again.fit(0.1).coef, ri.lasso(X, Y).fit(0.1).coef, atol=1e-6)


def test_each_model_reads_the_value_at_its_own_building():
    a = cp.Parameter(nonneg=True)
    penalty = ri.CustomPenalty(lambda b: a * cp.norm1(b))
    loss = ri.CustomLoss(lambda e, y: (e - y) ** 2 / a, Y)
    models = [ri.Model(X, loss, penalty) for a.value in (1.0, 2.0)]
    for model, lam in zip(models, (0.05, 0.2), strict=True):
        np.testing.assert_allclose(model.fit(0.1).coef, ri.lasso(X, Y).fit(lam).coef, atol=1e-6)


def test_what_cannot_be_copied_is_refused_once_it_changes(tmp_path):
    file = tmp_path / "strength"
    file.write_text("1")
    model = ri.Model(X, Y, ri.CustomPenalty(lambda b: float(file.read_text()) * cp.norm1(b)))
    file.write_text("2")
    with pytest.raises(ValueError, match="changed since the model was built"):
        model.fit(0.1)


def test_a_variable_that_rows_share_keeps_its_training_value():
    """Beside a variable for each row, which is still free. The shared one stands for the intercept."""

    def fn(eta, y):
        size = cp.Variable(len(y))
        return cp.square(size) / 2, [cp.abs(y - eta - cp.Variable()) <= size]

    weights = 1 + np.arange(30) % 4
    custom = ri.lasso(X, ri.CustomLoss(fn, Y, weights=weights), intercept=False)
    lasso = ri.lasso(X, ri.Gaussian(Y, weights=weights))
    assert custom.fit(0.1).objective == pytest.approx(lasso.fit(0.1).objective)
    folds = np.arange(30) % 3
    np.testing.assert_allclose(custom.cv(folds, LAMS).mean, lasso.cv(folds, LAMS).mean, rtol=1e-6)


def test_frequencies_count_rows():
    counts = np.arange(30) % 3
    fit = ri.lasso(X, ri.CustomLoss(lambda eta, y: (eta - y) ** 2 / 2, Y, frequencies=counts)).fit(0.1)
    repeated = ri.lasso(X.repeat(counts, axis=0), Y.repeat(counts)).fit(0.1)
    np.testing.assert_allclose(fit.coef, repeated.coef, atol=1e-6)
