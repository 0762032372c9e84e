import numpy as np
import pytest
from scipy import stats

import riata as ri


@pytest.mark.parametrize("theta", [0.02, 1, 30, 1e3])
@pytest.mark.parametrize("level", [-1, 3, 12])
def test_theta_has_the_greatest_likelihood(rng, theta, level):
    eta = level + rng.standard_normal(200)
    weights = rng.uniform(0.1, 2, 200)
    y = rng.poisson(np.exp(eta) * rng.gamma(theta, 1 / theta, 200))
    loss = ri.NegativeBinomial(y, weights=weights)
    found = min(loss.at(eta).theta, 1e4)  # beyond that, rounding in logpmf outweighs these differences
    rivals = np.r_[found, found * 0.999, min(found * 1.001, 1e4), np.logspace(-4, 4, 30)][:, None]
    likelihoods = stats.nbinom.logpmf(y, rivals, rivals / (rivals + np.exp(eta))) @ weights
    assert likelihoods.argmax() == 0


@pytest.mark.parametrize("kind", [ri.NegativeBinomial, ri.ZeroInflatedPoisson])
def test_each_eta_of_a_batch_has_its_own_estimate(rng, kind):
    loss = kind(rng.poisson(3, 50) * (rng.random(50) < 0.7))
    etas = rng.standard_normal((4, 50))
    etas[2, 0] = np.inf
    estimates = loss.parameter_at(etas)[:, 0]
    np.testing.assert_array_equal(estimates, [loss.parameter_at(eta) for eta in etas])
    assert np.isnan(estimates).tolist() == [False, False, True, False]


def test_one_large_count_that_is_fitted_well_does_not_hide_the_best_theta(rng):
    y = np.append(rng.negative_binomial(1, 0.3, 30), 2000)
    eta = np.log(np.append(np.full(30, 2.3), 2000))
    loss = ri.NegativeBinomial(y)
    assert loss.value(eta) <= min(loss.replaced(parameter=t).value(eta) for t in np.geomspace(0.1, 1e8, 50))
