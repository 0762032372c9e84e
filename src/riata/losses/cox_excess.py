"""The Cox loss above its least value, in a form that keeps the digits of a tiny excess.

At an event time, let E sum w exp(eta) over the deaths, of weight D, and C over the others at risk. That time
adds log(1 + C / (share E)) for each of its terms, and log(E / D) less the mean eta of the deaths.
"""

import numpy as np
from scipy.special import expit

from riata._common.arrays import Array
from riata.losses.risk_sets import RiskSets


def excess_and_gradient(sets: RiskSets, eta: Array) -> tuple[float, Array]:
    terms = sets.terms
    survivors, nodes = sets.survivors
    dead = np.flatnonzero(sets.event)
    shares = sets.weights / sets.weights.sum()
    when = sets.last[dead]

    highest = np.full(len(sets.times), -np.inf)
    np.maximum.at(highest, when, eta[dead])
    below = np.zeros(sets.n)  # each death's eta, less the highest of its time
    below[dead] = eta[dead] - highest[when]
    mean = sets.over_deaths(sets.weights * np.expm1(below)) / sets.deaths  # E / (D exp(highest)) - 1
    with np.errstate(divide="ignore"):  # C may be empty
        log_ratios = survivors.logs(eta, nodes) - highest - np.log(sets.deaths) - np.log1p(mean)
    log_odds = log_ratios[terms.times] - np.log(terms.shares)
    spread = shares[dead] @ (np.log1p(mean[when]) - below[dead])
    excess = terms.counts @ np.logaddexp(0, log_odds) + spread

    # The chance that the survivors hold is handed down to them, and taken from the deaths.
    held = np.bincount(terms.times, terms.counts * expit(log_odds), len(sets.times))
    gradient = survivors.shared_out(eta, nodes, held)
    relative = (np.expm1(below[dead]) - mean[when]) / (1 + mean[when])  # exp(eta) / (E / D) - 1
    gradient[dead] += shares[dead] * relative
    gradient[dead] -= (held / sets.deaths)[when] * sets.weights[dead] * (1 + relative)
    return float(excess), gradient
