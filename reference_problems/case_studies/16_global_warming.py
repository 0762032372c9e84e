"""Global temperature: a fit that may only rise, and fits that pay to fall."""

import numpy as np
from common import from_r, full_size, panels, report, save

import riata as ri

if (table := full_size("global_temperature.csv")) is None:
    table = from_r("dslabs", "temp_carbon").rename(columns={"temp_anomaly": "anomaly"})
    table = table.dropna(subset="anomaly")
year, y = table["year"].to_numpy(), table["anomaly"].to_numpy()

rising = ri.isotonic(y, x=year).fit()
model = ri.nearly_isotonic(y, x=year)
cv = model.cv(5, n_lams=40)
report(f"Isotonic: {len(rising.segments)} levels", rising)
report(f"Nearly isotonic: {np.sum(np.diff(cv.fit_min.coef) < 0)} falls", cv.fit_min)
print(f"From lam = {model.lam_max:.3f} up, the two are the same fit")

figure, axes = panels(3)
for ax, title, fit in zip(axes, ("Isotonic", "Nearly isotonic"), (rising, cv.fit_min), strict=False):
    fit.plot(ax).set(xlabel="year", ylabel="temperature anomaly (°C)")
    ax.set_title(title)
cv.plot(axes[2])
save(figure)
