import marimo

app = marimo.App(width="medium")

with app.setup:
    from inspect import cleandoc

    import marimo as mo
    import numpy as np
    from lesson import (
        BLUE,
        GREY,
        RED,
        SHADE,
        TOLERANCE,
        Condition,
        Control,
        Scene,
        logarithmic,
        number,
        panel,
        show,
        widgets,
    )
    from sklearn.datasets import load_diabetes

    import riata as ri

    TITLE = "Soft thresholding and the lasso's conditions"
    INTRODUCTION = r"""
    With one standardised column, the lasso minimises $\frac{1}{2} (z - b)^2 + \lambda |b|$, where $z$ is the
    least-squares coefficient. The answer is *soft thresholding*: move $z$ towards 0 by $\lambda$, and stop at 0.

    With many columns, each coefficient $b_j$ obeys that rule given the others. Write $r$ for the residual of
    the $N$ rows, and $c_j = x_j^\top r / N$ for its correlation with column $j$. Every $c_j$ must lie in the band
    from $-\lambda$ to $\lambda$, and only a variable on the edge of the band may have a coefficient.

    **Try it.** These are ten measurements of diabetes patients. Lower $\lambda$ and watch the band narrow. A
    variable enters when its correlation meets the edge. The nearest to the edge need not be the next, since the
    correlations move too. Between $\lambda = 0.15$ and $\lambda = 0.08$, s3 leaves; by $\lambda = 0.03$ it is back.
    """
    ON_PAGE = [0, 0.03, 0.08, 0.15, 0.25, 0.5, 1, 2, 4, 5, 7, 10, 13, 18, 25, 35, 44, 50]
    LAMS = sorted({*ON_PAGE, *(float(f"{lam:.2g}") for lam in np.geomspace(0.02, 50, 70))})
    CONTROLS = {"lam": Control("λ", 13, LAMS, ON_PAGE)}

    diabetes = load_diabetes()
    names = diabetes.feature_names
    X = diabetes.data / diabetes.data.std(axis=0)
    y = diabetes.target
    model = ri.lasso(X, y)
    path = model.path(lams=np.append(np.geomspace(50, 0.02, 150), 0))


@app.function
def next_event(lam, b, c):
    """As lam falls: the lam at which a variable next enters or leaves, that variable, and why. Or None."""
    # While the selected set A and its signs s stand, lowering lam by d adds d G_AA^-1 s to b_A, with G = X'X / N.
    active = b != 0
    gram = X.T @ X / len(y)
    b_rate = np.zeros_like(b)
    b_rate[active] = np.linalg.solve(gram[np.ix_(active, active)], np.sign(b[active]))
    c_rate = -gram @ b_rate
    events = []
    for j, name in enumerate(names):
        if active[j]:
            events.append((lam + b[j] / b_rate[j], f"{name} leaves", "its coefficient reaches 0"))
            continue
        for sign, edge in ((1, "upper"), (-1, "lower")):
            fall = (lam - sign * c[j]) / (1 + sign * c_rate[j])  # solves c_j + d c_rate_j = sign (lam - d)
            events.append((lam - fall, f"{name} enters", f"its correlation meets the {edge} edge"))
    return max((event for event in events if 0 < event[0] < lam), default=None)


@app.function
def scene(lam):
    fit = model.fit(lam)
    b = fit.coef
    c = X.T @ (y - fit.predict(X)) / len(y)
    active = b != 0
    event = next_event(lam, b, c)

    band = panel("Correlations with the residual", ylabel="correlation c (log scale)")
    logarithmic(band, "y", [-10, -1, -0.1, 0, 0.1, 1, 10])
    band.set(xlim=(-0.6, 9.6), ylim=(-90, 90))
    band.set_xticks(range(10), names, rotation=45)
    band.axhspan(-lam, lam, color=SHADE, label="the band, ±λ")
    band.plot(np.flatnonzero(active), c[active], "o", color=BLUE, label="selected")
    band.plot(np.flatnonzero(~active), c[~active], "o", color=GREY, mfc="white", label="zero")

    profiles = panel("The path", xlabel="λ (log scale)", ylabel="coefficient b")
    logarithmic(profiles, "x", [0, 0.1, 1, 10])
    profiles.set_xlim(60, -0.01)
    curves = profiles.plot(path.lams, path.coefs, color="0.7", lw=1)
    profiles.axvline(lam, color="black", ls="--", lw=1, label="this λ")

    text = f"**{active.sum()} of 10 variables are selected.** "
    if event:
        at, what, why = event
        text += rf"As $\lambda$ falls, the next event is at $\lambda = {at:.3g}$: **{what}**, because {why}."
        name = what.split()[0]
        j = names.index(name)
        band.plot(j, c[j], "o", ms=13, mfc="none", color=RED, label=f"next: {what}")
        curves[j].set(color=RED, lw=2, zorder=3, label=name)
    else:
        text += r"No event is left: the path ends at $\lambda = 0$, with the least-squares fit."

    rule = panel(
        "The rule for one column", xlabel="least-squares z", ylabel="b", xlim=(-60, 60), ylim=(-60, 60)
    )
    z = np.array([-60, -lam, lam, 60])
    rule.axvspan(-lam, lam, color=SHADE)
    rule.plot(z, z, ":", color=GREY, label="least squares")
    rule.plot(z, np.sign(z) * np.maximum(abs(z) - lam, 0), label="soft thresholding")

    largest = abs(c[~active]).max(initial=0)
    miss = abs(c - lam * np.sign(b))[active].max(initial=0)
    conditions = [
        Condition(
            "Inside the band",
            r"Where $b_j = 0$, $|c_j| \le \lambda$.",
            "No coefficient is 0."
            if active.all()
            else rf"The largest is ${number(largest)}$, and $\lambda = {lam:g}$.",
            largest <= lam + TOLERANCE,
        ),
        Condition(
            "On the edge",
            r"Where $b_j \ne 0$, $c_j = \lambda \, \mathrm{sign}(b_j)$.",
            f"The two sides differ by at most ${number(miss, 6)}$."
            if active.any()
            else "Every coefficient is 0.",
            miss <= TOLERANCE,
        ),
    ]
    return Scene([band, profiles, rule], text, conditions)


@app.cell(hide_code=True)
def _():
    mo.md(f"# {TITLE}\n{cleandoc(INTRODUCTION)}")
    return


@app.cell(hide_code=True)
def _():
    controls = widgets(CONTROLS)
    mo.vstack(list(controls.values()))
    return (controls,)


@app.cell(hide_code=True)
def _(controls):
    show(scene, controls.value)
    return


if __name__ == "__main__":
    app.run()
