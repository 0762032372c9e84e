"""Trend filtering a stock index: the knots are the change points."""

import numpy as np
from common import from_r, full_size, panels, report, save

import riata as ri

if (table := full_size("sp500.csv")) is not None:
    y, index = table["log_close"].to_numpy(), "S&P 500"
else:
    y, index = np.log(from_r("datasets", "EuStockMarkets")["DAX"].to_numpy()), "DAX"

figure, axes = panels(3, sharey=True)
for ax, degree, lam, shape in zip(
    axes, (0, 1, 2), (5, 100, 1e4), ("level", "slope", "curvature"), strict=True
):
    fit = ri.trend_filter(y, degree=degree).fit(lam)
    report(f"Degree {degree}: {len(fit.knots)} changes of {shape}", fit)
    if degree == 1:
        print("  on trading days", *np.asarray(fit.knots, dtype=int))
    fit.plot(ax).set(xlabel="trading day", ylabel=f"log {index}")
    ax.set_title(f"Degree {degree}")
save(figure)
