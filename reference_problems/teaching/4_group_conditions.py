import marimo

app = marimo.App(width="medium")

with app.setup:
    from inspect import cleandoc

    import marimo as mo
    import numpy as np
    from lesson import (
        RED,
        SHADE,
        TOLERANCE,
        Condition,
        Control,
        Scene,
        number,
        panel,
        show,
        steps,
        vector,
        widgets,
    )
    from matplotlib.patches import Circle

    import riata as ri

    TITLE = "The conditions for groups"
    INTRODUCTION = r"""
    The group lasso adds $\lambda \sum_g w \, \| b_g \|$ to the loss, where $b_g$ holds the coefficients of group $g$.
    Here groups A, B and C have two columns each, and the weight is $w = \sqrt{2}$.

    Write $c_g = X_g^\top r / N$ for the correlations of a group's columns with the residual $r$. A group stays at
    zero while $c_g$ lies in the disc of radius $\lambda w$. An active group has $c_g$ on the edge of the disc,
    pointing the same way as its coefficients.

    **Try it.** Lower $\lambda$ until the disc's edge meets the dot of group B. Both of its coefficients enter at once,
    in the direction of the dot. At $\lambda = 0$ the discs are points, and every group is active.
    """
    CONTROLS = {
        "lam": Control("λ", 0.7, steps(0, 1.6, 0.02), [0, 0.04, *steps(0.1, 0.7, 0.1), 0.9, 1.1, 1.4, 1.6])
    }

    rng = np.random.default_rng(3)
    X = rng.standard_normal((80, 6)) + 0.4 * rng.standard_normal((80, 1))
    y = X @ [1.5, -1.0, 0.3, 0.5, 0, 0] + rng.standard_normal(80)
    model = ri.group_lasso(X, y, list("AABBCC"))


@app.function
def scene(lam):
    fit = model.fit(lam)
    correlations = X.T @ (y - fit.predict(X)) / len(y)
    radius = lam * np.sqrt(2)
    panels = []
    conditions = []
    for name, c, b in zip("ABC", correlations.reshape(3, 2), fit.coef.reshape(3, 2), strict=True):
        title = f"Group {name} is {'active' if b.any() else 'zero'}"
        ax = panel(title, xlabel="first column", ylabel="second column", xlim=(-2.92, 2.92), ylim=(-2.4, 2.4))
        ax.add_patch(Circle((0, 0), radius, color=SHADE, label="disc of radius λw"))
        ax.plot([0, b[0]], [0, b[1]], lw=6, alpha=0.5, solid_capstyle="butt", label="coefficients b")
        ax.plot([0, c[0]], [0, c[1]], "o-", markevery=[1], lw=1, color=RED, label="correlations c")
        panels.append(ax)
        if b.any():
            needed = radius * b / np.linalg.norm(b)
            statement = rf"It needs $c_{name} = \lambda w \, b_{name} / \| b_{name} \|$."
            evidence = f"The left side is ${vector(c)}$, and the right is ${vector(needed)}$."
            miss = np.linalg.norm(c - needed)
        else:
            statement = rf"It needs $\| c_{name} \| \le \lambda w$."
            evidence = f"The left side is ${number(np.linalg.norm(c))}$, and the right is ${number(radius)}$."
            miss = np.linalg.norm(c) - radius
        conditions.append(Condition(title, statement, evidence, miss <= TOLERANCE))
    active = fit.coef.reshape(3, 2).any(axis=1).sum()
    text = rf"**Active groups: {active} of 3.** The radius is $\lambda w = {number(radius)}$."
    return Scene(panels, text, conditions)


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
