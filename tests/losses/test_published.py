"""Real data against R (glm, survival, glmnet at thresh = 1e-22) and statsmodels. Intercepts come first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

import riata as ri

# fmt: off
EXPECTED = {
    "logit": [-6.150720865, 0.006504017126, 0.07937644573, 0.1739238981, 0.01858656816, 0.9253704194,
              0.03959502498, -0.06290986928, 0.0001216624014, 0.04522534963],
    "probit": [-3.570184291, 0.003789356015, 0.04821980995, 0.1028288628, 0.01239565929, 0.5389789971,
               0.02355574736, -0.04016208233, 1.955726576e-05, 0.02626940898],
    "cloglog": [-5.075915296, 0.005608218302, 0.05410589095, 0.1327542763, 0.01828995037, 0.759786992,
                0.02830164188, -0.05645881179, 0.0005338783432, 0.03577730532],
    "cauchit": [-6.621546169, 0.007149969878, 0.07665859031, 0.1833616761, 0.01249023233, 1.018836947,
                0.03786201111, -0.05028657076, 0.0002174086718, 0.04855856952],
    "logit lasso": [-6.182713446, 0.005799451521, 0.07033279528, 0.1524265348, 0.006686222415, 0.4593425945,
                    0.03723146016, -0.03478255279, 0.0007075418878, 0.04948036566],
    "gamma": [0.6182161707, 1.092121267e-05, 0.003823559154, 0.02127043754, 0.06690474265, 0.002920838898,
              0.004429279774, -0.001382116366, 0.002000644377],
    "rates": [-1.821739918, 0.02586819091, 0.0385239271, 0.234205328, 0.16133698, 0.3928104908,
              0.5634123411, -0.1910101063, -0.3449506583, -0.5366707064],
    "rates lasso": [-1.888464042, 0, 0, 0.1014416858, 0, 0.2058595997, 0.2970916524, 0, -0.02735171334,
                    -0.2783606048],
    "trials": [-1.625849976, 0.0300678187, 0.04487742783, 0.2769838276, 0.1841842834, 0.4557970581,
               0.6631339647, -0.233378487, -0.4176556043, -0.6407496053],
    "poisson": [0.3046168312, -0.2245942252, 0.1552433825, -0.1848826991, 0.01282258088, 0.02554274538],
    "poisson lasso": [0.3308427361, -0.08653669894, 0, -0.06041958172, 0, 0.02579389823],
    "theta estimated": [0.2561440239, -0.2164184231, 0.1504894514, -0.1764152422, 0.0152711556, 0.0290823417],
    "theta 2": [0.2529327718, -0.2158877148, 0.1504117261, -0.1760786675, 0.0156039875, 0.0292609529],
    "zero-inflated": [0.55399538, -0.231609013, 0.131971511, -0.170473912, 0.002525833, 0.02154272],
    "multinomial lasso": [[0.2818643729, -0.1207612468, -0.1611031261], [0.02183266291, 0, 0],
                          [0, 0, 0.006335160897], [0.05303853549, 0, -0.02012423652],
                          [0, -0.02856026412, 0.05083646289], [-0.06107626552, 0, 0.02774034311]],
    "efron": [0, 0.7185140955, 1.183221136, 0.3217402787, -0.0318351133, 0.003001925313, -0.005725003313],
    "efron lasso": [0, 0.114539115, 0.3934107025, 0, -0.03291430307, 0.001705362512, -0.002852406653],
    "breslow": [0, 0.7157082678, 1.174960829, 0.3213817313, -0.0316550136, 0.002799328474, -0.005609721038],
    "breslow lasso": [0, 0.11162381, 0.3856360564, 0, -0.03274901291, 0.001471956023, -0.002762232837],
    "late entry": [0, 0.3917382853, 0.6564256835, 0.1807718361, -0.01677179407, -0.000825683139,
                   -0.0002602898616],
    "efron weighted": [0, 0.5539099319, 1.101818401, 0.1920459777, -0.03195767314, 0.004464235722,
                       -0.01334395149],
    "breslow weighted": [0, 0.5530228016, 1.090444926, 0.1910300506, -0.03179055262, 0.004194978604,
                         -0.01318582037],
}
# fmt: on


def check(name, X, loss, lam=0.0):
    fit = ri.lasso(X, loss).fit(lam, solver="fast")
    expected = np.array(EXPECTED[name])
    assert_allclose(np.concatenate([[fit.intercept], fit.coef]), expected, atol=1e-7, rtol=0)
    assert ((fit.coef == 0) == (expected[1:] == 0)).all()
    return fit


def dummies(column, levels):
    return np.column_stack([column == level for level in levels])


@pytest.fixture
def saheart(data):
    frame = data("saheart.csv")
    return frame.assign(famhist=frame.famhist == "Present").iloc[:, :9].to_numpy(float), frame.chd


@pytest.fixture
def veteran(data):
    frame = data("veteran.csv")
    cells = dummies(frame.celltype, ["smallcell", "adeno", "large"])
    return np.column_stack([cells, frame[["karno", "diagtime", "age"]]]), frame


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_saheart_links(saheart, link):
    check(link, saheart[0], ri.Binomial(saheart[1], link=link))


def test_saheart_lasso_and_gamma(saheart):
    X, y = saheart
    check("logit lasso", X, ri.Binomial(y), 0.02)
    check("gamma", np.delete(X, 2, axis=1), ri.Gamma(X[:, 2]))


def test_insurance(data):
    frame = data("insurance.csv")
    levels = {"District": [2, 3, 4], "Group": ["1-1.5l", "1.5-2l", ">2l"], "Age": ["25-29", "30-35", ">35"]}
    X = np.hstack([dummies(frame[name], each) for name, each in levels.items()])
    rates = ri.Poisson(frame.Claims, offset=np.log(frame.Holders))
    trials = ri.Binomial(frame.Claims, frame.Holders)
    check("rates", X, rates)
    check("rates lasso", X, rates, 0.5)
    check("trials", X, trials)
    for loss, deviance, null in ((rates, 51.42003275, 236.2589589), (trials, 63.08845993, 279.4056176)):
        path = ri.lasso(X, loss).path([0])
        assert path.deviance[0] * loss.weights.sum() == pytest.approx(deviance, rel=1e-8)
        assert path.deviance_explained[0] == pytest.approx(1 - deviance / null, rel=1e-8)


def test_biochemists(data):
    frame = data("biochemists.csv")
    X = np.column_stack([frame.fem == "Women", frame.mar == "Married", frame[["kid5", "phd", "ment"]]])
    y = frame.art
    check("poisson", X, ri.Poisson(y))
    check("poisson lasso", X, ri.Poisson(y), 0.05)
    check("multinomial lasso", X, ri.Multinomial(np.minimum(y, 2)), 0.01)
    fit = check("theta 2", X, ri.NegativeBinomial(y, 2))
    assert (fit.theta, 915 * fit.loss.deviance(fit.eta)) == pytest.approx((2, 963.1262714739))
    fit = check("theta estimated", X, ri.NegativeBinomial(y))
    assert fit.theta == pytest.approx(2.264387693, rel=1e-8)
    assert 915 * fit.objective + gammaln(y + 1).sum() == pytest.approx(1560.958338496, rel=1e-10)
    fit = check("zero-inflated", X, ri.ZeroInflatedPoisson(y))
    assert fit.zero_probability == pytest.approx(1 / (1 + np.exp(1.681349253)), rel=1e-6)
    assert 915 * fit.objective == pytest.approx(1620.783966492, rel=1e-10)


@pytest.mark.parametrize(("ties", "largest_weight"), [("efron", 1), ("breslow", 3)])
def test_veteran(veteran, ties, largest_weight):
    X, frame = veteran
    assert check(ties, X, ri.Cox(frame.time, frame.status, ties=ties)).ties == ties
    check(f"{ties} lasso", X, ri.Cox(frame.time, frame.status, ties=ties), 0.05)
    weights = largest_weight * (1 + np.arange(137) % 4) / 4
    check(f"{ties} weighted", X, ri.Cox(frame.time, frame.status, ties=ties, weights=weights))


def test_veteran_with_late_entry_and_strata(veteran):
    X, frame = veteran
    fit = check("late entry", X, ri.Cox(frame.time, frame.status, frame.time // 3, frame.trt))
    assert fit.concordance() == pytest.approx(0.6041775457)


def test_veteran_predictions(veteran):
    X, frame = veteran
    fit = ri.lasso(X, ri.Cox(frame.time, frame.status, ties="breslow")).fit(0)
    assert fit.concordance() == fit.concordance(X, frame.time, frame.status) == pytest.approx(0.735461154)
    times, hazard = fit.baseline_hazard()
    hazard = hazard * np.exp(-np.mean(X @ fit.coef))  # R's figures are for a row of zeros
    assert_allclose(
        hazard[np.isin(times, [1, 100, 999])], [0.05305219864, 4.67606936, 62.52069083], rtol=1e-6
    )
    expected = [[0.8555085829, 0.3556440735], [0.8902120679, 0.4628241228]]
    assert_allclose(fit.survival(X[:2], [30, 200]), expected, rtol=1e-7)


def test_veteran_without_a_model(veteran):
    frame = veteran[1]
    curve = ri.kaplan_meier(frame.time, frame.status)
    assert_allclose(curve([30, 200]), [0.700435007, 0.2053028434])
    limits = np.array(curve.interval())[:, np.searchsorted(curve.times, [30, 200], "right") - 1]
    assert_allclose(limits, [[0.6160837774, 0.1398659842], [0.7697196649, 0.2796119925]])
    assert curve.median == 80
    test = ri.logrank(frame.time, frame.status, frame.celltype)
    assert (test.statistic, test.pvalue, test.df) == pytest.approx((25.40370035, 1.271245939e-05, 3))
    assert_allclose(test.expected, [15.69376461, 34.54947839, 30.10207933, 47.65467767])
    test = ri.logrank(frame.time, frame.status, frame.celltype, strata=frame.trt)
    assert test.statistic == pytest.approx(22.78211994)
