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
    # Support vectors are complementary slackness

    The SVM minimises the mean of $\max(0, 1 - m_i)$ plus $\tfrac\lambda2 \lVert b \rVert^2$, where
    $m_i = s_i \eta_i$ is the margin of row $i$. Each row has a multiplier $a_i$ between 0 and 1, and
    $b = \sum_i a_i s_i x_i / (N \lambda)$.

    Complementary slackness ties the two: $a_i = 0$ beyond the margin, $a_i = 1$ inside it, and only a row exactly
    on the margin may take a value between. The rows with $a_i > 0$ are the support vectors. The rest could be
    deleted without moving the line.

    **Try it.** Lower $\lambda$. The margin narrows and fewer rows hold it up.
    """)
    return


@app.cell
def _():
    s = np.repeat([-1, 1], 30)
    X = np.random.default_rng(2).standard_normal((60, 2)) + s[:, None] * [1.1, 0.7]
    model = ri.svm(X, s)
    return X, model, s


@app.cell
def _():
    lam = mo.ui.slider(steps=[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1], value=0.1, label="lam", show_value=True)
    lam
    return (lam,)


@app.cell
def _(X, lam, model, s):
    fit = model.fit(lam.value)
    margins = s * fit.predict(X, kind="link")

    # Slackness fixes every multiplier off the margin; stationarity gives the few on it.
    on = np.isclose(margins, 1)
    a = 1.0 * ((margins < 1) & ~on)
    pulls = np.column_stack([X, np.ones(60)]).T * s
    a[on] = np.linalg.lstsq(pulls[:, on], np.append(60 * fit.lam * fit.coef, 0) - pulls @ a)[0]

    figure, (plane, slackness) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    colours = np.where(s > 0, "tab:blue", "tab:orange")
    u, v = np.meshgrid(np.linspace(-4, 4, 2), np.linspace(-4, 4, 2))
    link = fit.intercept + fit.coef[0] * u + fit.coef[1] * v
    plane.contour(u, v, link, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"], linewidths=1)
    plane.scatter(*X.T, c=colours)
    plane.scatter(*X[fit.support_vectors].T, s=130, facecolors="none", edgecolors="black")
    plane.set(xlabel="$x_1$", ylabel="$x_2$", title=f"{len(fit.support_vectors)} support vectors, circled")
    slackness.plot([min(margins.min(), 0), 1, 1, margins.max()], [1, 1, 0, 0], color="0.7", zorder=0)
    slackness.scatter(margins, a, c=colours)
    slackness.set(xlabel="margin $m_i$", ylabel="multiplier $a_i$", title="Every row lies on the step")
    mo.vstack([figure, mo.md(f"The margin is {fit.margin:.3f} on each side."), fit.explain()])
    return


if __name__ == "__main__":
    app.run()
