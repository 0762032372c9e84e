import marimo

app = marimo.App(width="medium")

with app.setup:
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np

    import riata as ri


@app.cell(hide_code=True)
def _():
    mo.md(r"""
    # The fused lasso's dual

    The fused signal minimises $\tfrac12 \sum_i (y_i - \theta_i)^2 + \lambda \sum_i |\theta_{i+1} - \theta_i|$.
    Its dual has one variable an edge, and stationarity gives it outright: the running sum of the residuals,
    $u_i = \sum_{k \le i} (\theta_k - y_k)$.

    The fit is optimal when $|u_i| \le \lambda$ everywhere, with $u_i = +\lambda$ at each step up and
    $u_i = -\lambda$ at each step down.

    **Try it.** Raise $\lambda$. The tube widens, $u$ lets go of its walls, and the segments merge one by one.
    """)
    return


@app.cell
def _():
    y = np.repeat([0.0, 2, 0.8, -1], [25, 20, 30, 25]) + 0.5 * np.random.default_rng(0).standard_normal(100)
    model = ri.fused_signal(y)
    return model, y


@app.cell
def _():
    lam = mo.ui.slider(steps=[0.1, 0.2, 0.5, 1, 2, 4, 8, 16, 24, 40], value=4, label="lam", show_value=True)
    lam
    return (lam,)


@app.cell
def _(lam, model, y):
    fit = model.fit(lam.value)
    dual, jumps = np.cumsum(fit.coef - y)[:-1], np.flatnonzero(np.diff(fit.coef))
    figure, (primal, tube) = plt.subplots(2, figsize=(10, 6), sharex=True, layout="constrained")
    primal.plot(y, ".", color="0.6", label="data")
    primal.plot(fit.coef, drawstyle="steps-mid", lw=2, label=f"fit: {len(jumps) + 1} segments")
    primal.set_ylabel("signal")
    primal.legend()
    tube.axhspan(-fit.lam, fit.lam, color="0.9", label=r"$|u| \leq \lambda$")
    tube.plot(np.arange(99) + 0.5, dual, label="dual variable $u$")
    tube.plot(jumps + 0.5, dual[jumps], "o", color="tab:red", label="the fit jumps")
    tube.set(xlabel="position", ylabel="running sum of residuals")
    tube.legend()
    mo.vstack([figure, fit.explain()])
    return


if __name__ == "__main__":
    app.run()
