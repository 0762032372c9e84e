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
    # Coordinate descent, step by step

    Each step minimises over one coefficient: $b_j \leftarrow S(b_j + x_j^\top r / N, \lambda)$, where $r$ is the
    residual and the columns are standardised.

    The residual, shrunk until no column's correlation with it exceeds $\lambda$, is a feasible point of the dual.
    The gap between the two objectives bounds the distance from optimal, without knowing the optimum.

    **Try it.** Raise the correlation. The valley narrows and the steps creep along it. That is why riata uses
    coordinate descent to find the support, and then solves for the answer exactly.
    """)
    return


@app.cell
def _():
    steps = mo.ui.slider(0, 60, 1, value=6, label="steps", show_value=True)
    correlation = mo.ui.slider(0.0, 0.98, 0.02, value=0.8, label="correlation", show_value=True)
    mo.hstack([steps, correlation], justify="start")
    return correlation, steps


@app.cell
def _(correlation):
    noise = np.random.default_rng(0).standard_normal((50, 3))
    basis = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(50)
    X = basis[:, :2] @ np.linalg.cholesky([[1, correlation.value], [correlation.value, 1]]).T
    y = X @ [1.0, 2.0] + basis[:, 2] / 2
    lam = 0.3
    model = ri.lasso(X, y)

    trail = np.zeros((61, 2))
    for step in range(60):
        j = step % 2
        z = trail[step, j] + X[:, j] @ (y - X @ trail[step]) / 50
        trail[step + 1] = trail[step]
        trail[step + 1, j] = np.sign(z) * max(abs(z) - lam, 0)
    return X, lam, model, trail, y


@app.cell
def _(X, lam, model, steps, trail, y):
    def objective(b):
        return ((b @ X.T - y) ** 2).mean(axis=-1) / 2 + lam * abs(b).sum(axis=-1)

    best, so_far = model.fit(lam), trail[: steps.value + 1]
    figure, (walk, closing) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    u, v = np.meshgrid(np.linspace(-0.5, 3, 150), np.linspace(-0.5, 3, 150))
    levels = best.objective + np.geomspace(0.005, 4, 9)
    walk.contour(u, v, objective(np.stack([u, v], axis=-1)), levels, colors="0.7", linewidths=0.8)
    walk.plot(*so_far.T, ".-", label="coordinate descent")
    walk.plot(*best.coef, "*", ms=12, color="tab:red", label="solution")
    walk.set(xlabel="$b_1$", ylabel="$b_2$", title="Contours of the objective")
    walk.legend()
    gaps = [model.certify(b, 0, lam).gap for b in so_far]
    closing.semilogy(np.maximum(gaps, 1e-15), ".-", label="duality gap")
    closing.semilogy(np.maximum(objective(so_far) - best.objective, 1e-15), ".-", label="true excess")
    closing.set(xlabel="step", ylabel="objective", title="The gap bounds the excess")
    closing.legend()
    mo.vstack([figure, model.explain(so_far[-1], 0, lam)])
    return


if __name__ == "__main__":
    app.run()
