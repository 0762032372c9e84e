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
    # The conditions for groups

    The penalty $\lambda \sum_g w_g \lVert b_g \rVert$ has a whole ball of subgradients where a group is zero.
    So a group stays at zero while its gradient lies in that ball: $\lVert g_g \rVert \le \lambda w_g$.
    An active group has its gradient on the sphere, pointing against its coefficients:
    $g_g = -\lambda w_g \, b_g / \lVert b_g \rVert$.

    **Try it.** Lower $\lambda$ until group B's gradient meets its circle. Both of its coefficients enter at once,
    in the direction of the pull.
    """)
    return


@app.cell
def _():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((80, 6)) + 0.4 * rng.standard_normal((80, 1))
    y = X @ [1.5, -1.0, 0.3, 0.5, 0, 0] + rng.standard_normal(80)
    model = ri.group_lasso(X, y, list("AABBCC"))
    return X, model, y


@app.cell
def _():
    share = mo.ui.slider(0.02, 1.1, 0.02, value=0.5, label="lam / lam_max", show_value=True)
    share
    return (share,)


@app.cell
def _(X, model, share, y):
    fit = model.fit(share.value * model.lam_max)
    pull = X.T @ (y - fit.predict(X)) / len(y)
    figure, panels = plt.subplots(1, 4, figsize=(14, 4), layout="constrained")
    for ax, name, g, b in zip(panels, "ABC", pull.reshape(3, 2), fit.coef.reshape(3, 2), strict=False):
        ax.add_patch(plt.Circle((0, 0), fit.lam * np.sqrt(2), color="0.9", label=r"radius $\lambda w_g$"))
        ax.plot([0, b[0]], [0, b[1]], lw=6, alpha=0.5, label="coefficients")
        ax.plot([0, g[0]], [0, g[1]], "o-", markevery=[1], color="tab:red", label="negative gradient")
        ax.set(
            xlim=(-2.2, 2.2), ylim=(-2.2, 2.2), aspect="equal", xlabel="first column", ylabel="second column"
        )
        ax.set_title(f"group {name}: {'active' if b.any() else 'zero'}")
    panels[0].legend(loc="upper left", fontsize=9)
    fit.explain().plot(panels[3])
    mo.vstack([figure, fit.explain()])
    return


if __name__ == "__main__":
    app.run()
