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
    # SCAD and MCP: stationary is not optimal

    SCAD and MCP start with the lasso's slope $\lambda$ and flatten out by $\gamma \lambda$, so they give zeros
    without shrinking large coefficients. The price is convexity. The KKT conditions then prove only that a point is
    stationary, and the certificate says just that.

    On the right, one coefficient has the objective $\tfrac{c}{2}(z - b)^2 + \operatorname{MCP}(b)$ with
    $\lambda = 1$. It is convex while the curvature $c$ exceeds $1 / \gamma$.

    **Try it.** With $c = 0.15$, move $z$ between 3 and 6.5. Three points pass the certificate, one of them a
    maximum, and the best of them changes sides.
    """)
    return


@app.cell
def _():
    z = mo.ui.slider(0.0, 8.0, 0.25, value=5.0, label="z", show_value=True)
    gamma = mo.ui.slider(2.1, 6.0, 0.1, value=3.0, label="gamma", show_value=True)
    curvature = mo.ui.slider(0.05, 1.0, 0.05, value=0.15, label="curvature c", show_value=True)
    mo.hstack([z, gamma, curvature], justify="start")
    return curvature, gamma, z


@app.cell
def _(curvature, gamma, z):
    figure, (rules, landscape) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    inputs = np.linspace(0, 7, 57)
    orthonormal = np.sqrt(57) * np.eye(57)  # so that each coefficient is its own problem
    for name, penalty in (("lasso", ri.L1()), ("SCAD", ri.SCAD(gamma.value)), ("MCP", ri.MCP(gamma.value))):
        rule = ri.Model(orthonormal, orthonormal @ inputs, penalty, intercept=False)
        rules.plot(inputs, rule.fit(1).coef, label=name)
    rules.plot(inputs, inputs, ":", color="0.5", label="least squares")
    rules.set(xlabel="z", ylabel="b", title="The thresholding rules, at c = 1")
    rules.legend()

    c, g = curvature.value, gamma.value
    model = ri.mcp([[np.sqrt(c)]], [np.sqrt(c) * z.value], gamma=g, intercept=False)

    def objective(b):
        t = np.minimum(abs(b), g)
        return c * (z.value - b) ** 2 / 2 + t - t**2 / (2 * g)

    candidates = [0.0, z.value] + ([] if np.isclose(c * g, 1) else [(c * z.value - 1) / (c - 1 / g)])
    stationary = np.unique([b for b in candidates if model.certify([b], 0, 1).ok])
    best, found = stationary[np.argmin(objective(stationary))], model.fit(1)
    grid = np.linspace(-1, 9, 401)
    landscape.plot(grid, objective(grid), color="0.3")
    landscape.plot(stationary, objective(stationary), "o", label="certified stationary")
    landscape.plot(best, objective(best), "*", ms=15, color="tab:red", label="optimal")
    landscape.plot(
        found.coef, found.objective, "s", ms=16, mfc="none", color="black", label="reached along the path"
    )
    landscape.set(xlabel="b", ylabel="objective", title="convex" if c * g >= 1 else "not convex")
    landscape.legend()
    mo.vstack([figure, found.explain()])
    return


if __name__ == "__main__":
    app.run()
