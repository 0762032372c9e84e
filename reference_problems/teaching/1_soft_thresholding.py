import marimo

app = marimo.App(width="medium")

with app.setup:
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np
    from sklearn.datasets import load_diabetes

    import riata as ri


@app.cell(hide_code=True)
def _():
    mo.md(r"""
    # Soft thresholding and the lasso's KKT conditions

    With one standardised column, the lasso minimises $\tfrac12 (z - b)^2 + \lambda |b|$. The answer is
    $S(z, \lambda) = \operatorname{sign}(z) \max(|z| - \lambda, 0)$.

    With many columns, each coefficient obeys the same rule given the others. Write $g_j$ for the gradient of
    the loss. Then $g_j = -\lambda \operatorname{sign}(b_j)$ if $b_j \ne 0$, and $|g_j| \le \lambda$ if $b_j = 0$.

    **Try it.** Lower $\lambda$ and watch the grey band narrow. A variable enters when its gradient meets the edge,
    and from then on the edge carries it along.
    """)
    return


@app.cell
def _():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    model = ri.lasso(X, y, standardize=True)
    path = model.path()
    return model, path


@app.cell
def _():
    share = mo.ui.slider(0.01, 1.1, 0.01, value=0.3, label="lam / lam_max", show_value=True)
    share
    return (share,)


@app.cell
def _(model, path, share):
    fit = path.at(share.value * model.lam_max)
    figure, (rule, profiles, conditions) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
    z = np.linspace(-60, 60, 241)
    rule.plot(z, z, ":", color="0.5", label="least squares")
    rule.plot(z, np.sign(z) * np.maximum(abs(z) - fit.lam, 0), label=r"$S(z, \lambda)$")
    rule.set(xlabel="z", ylabel="b", title="One column")
    rule.legend()
    path.plot(profiles).axvline(fit.lam, color="black", ls="--")
    profiles.set_title("The diabetes data")
    fit.explain().plot(conditions)
    mo.vstack([figure, mo.md(f"**{len(fit.support)} of 10 variables are selected.**"), fit.explain()])
    return


if __name__ == "__main__":
    app.run()
