import marimo

app = marimo.App(width="medium")

with app.setup:
    from functools import cache
    from inspect import cleandoc

    import marimo as mo
    import numpy as np
    from lesson import (
        BLUE,
        GREY,
        RED,
        TOLERANCE,
        Condition,
        Control,
        Scene,
        number,
        panel,
        show,
        steps,
        widgets,
    )

    import riata as ri

    TITLE = "SCAD and MCP: stationary is not optimal"
    INTRODUCTION = r"""
    The penalties SCAD and MCP start with the lasso's slope $\lambda$ and flatten out by $\gamma \lambda$, so they give
    zeros without shrinking large coefficients. The price is convexity. The conditions then prove only that a point
    is *stationary*, and riata's certificate says just that.

    Take $\lambda = 1$ and one coefficient $b$, with the objective $f(b) = c \, (z - b)^2 / 2 + P(b)$. For MCP,
    $P(b) = |b| - b^2 / (2 \gamma)$ up to $|b| = \gamma$, and $\gamma / 2$ from there on. The objective is convex if the
    curvature $c$ is at least $1 / \gamma$.

    **Try it.** With $c = 0.15$ and $\gamma = 3$, move $z$ from 3.5 to 6.5. Three points are stationary, one of them
    a maximum, and the best of them changes sides between $z = 4$ and $z = 4.5$. At $z = 3$ two of them have merged.
    """
    CONTROLS = {
        "z": Control("z", 5, steps(0, 8, 0.25), [0, 2, 3, 3.5, 4, 4.5, 5, 6.5, 7, 8]),
        "c": Control("curvature c", 0.15, steps(0.05, 1, 0.05), [0.05, 0.15, 1]),
        "gamma": Control("\N{GREEK SMALL LETTER GAMMA}", 3, steps(2.1, 6, 0.1)),
    }
    INPUTS = np.linspace(0, 8, 81)


@app.function
@cache
def rules(gamma):
    """Each penalty's solution for each of INPUTS, at c = 1."""
    X = np.sqrt(len(INPUTS)) * np.eye(len(INPUTS))  # orthonormal, so that each coefficient is its own problem
    penalties = {"lasso": ri.L1(), "SCAD": ri.SCAD(gamma), "MCP": ri.MCP(gamma)}
    return {
        name: ri.Model(X, X @ INPUTS, each, intercept=False).fit(1).coef for name, each in penalties.items()
    }


@app.function
def scene(z, c, gamma):
    model = ri.mcp([[np.sqrt(c)]], [np.sqrt(c) * z], gamma=gamma, intercept=False)

    def objective(b):
        capped = np.minimum(abs(b), gamma)
        return c * (z - b) ** 2 / 2 + capped - capped**2 / (2 * gamma)

    # A stationary point is 0, or z where P is flat, or the root of f' where P is curved.
    straight = np.isclose(c * gamma, 1)  # then f is linear from 0 to gamma
    candidates = [0, z] if straight else [0, z, (c * z - 1) / (c - 1 / gamma)]
    stationary = np.array(
        [b for b in np.unique(np.round(candidates, 9)) + 0.0 if model.certify([b], 0, 1).ok]
    )
    optimal = np.isclose(objective(stationary), objective(stationary).min())
    found = model.fit(1).coef[0]

    shape = "convex" if straight or c * gamma > 1 else "not convex"
    curve = panel(f"The objective is {shape}", xlabel="b", ylabel="f(b)")
    grid = np.array(steps(-0.5, 9, 0.05))
    curve.margins(y=0.1)
    curve.plot(grid, objective(grid), color="0.3")
    curve.plot(stationary[optimal], objective(stationary[optimal]), "*", ms=16, color=RED, label="optimal")
    curve.plot(stationary, objective(stationary), "o", ms=5, color=BLUE, label="stationary")
    curve.plot(found, objective(found), "s", ms=17, mfc="none", color="black", label="riata's fit")

    thresholds = panel("The thresholding rules, at c = 1", xlabel="z", ylabel="b")
    for name, solutions in rules(gamma).items():
        thresholds.plot(INPUTS, solutions, label=name)
    thresholds.plot(INPUTS, INPUTS, ":", color=GREY, label="least squares")

    if straight and np.isclose(z, gamma):
        text = rf"**Every point from 0 to {gamma:g} is stationary,** since $f$ is flat there. Its ends are marked."
    else:
        text = (
            f"**{['One point is', 'Two points are', 'Three points are'][len(stationary) - 1]} stationary.**"
        )
    text += f" riata follows the path down from a large $\\lambda$, and reaches $b = {number(found)}$."

    conditions = []
    for b, best in zip(stationary, optimal, strict=True):
        rises = (objective(b + np.array([-1e-3, 1e-3])) > objective(b)).sum()
        kind = (
            "optimal"
            if best
            else ["a local maximum", "neither a minimum nor a maximum", "a local minimum"][rises]
        )
        if b == 0:
            statement = r"It needs $|c z| \le 1$, the slope of $P$ at 0."
            evidence = f"$c z = {number(c * z)}$."
            miss = c * z - 1
        else:
            slope = max(1 - b / gamma, 0)
            statement = (
                r"It needs $c \, (z - b)$ to equal the slope of $P$, which is $\max(1 - b / \gamma, 0)$."
            )
            evidence = f"They are ${number(c * (z - b))}$ and ${number(slope)}$."
            miss = abs(c * (z - b) - slope)
        evidence += f" Here $f(b) = {number(objective(b))}$, and the point is {kind}."
        conditions.append(
            Condition(f"Stationarity at $b = {number(b)}$", statement, evidence, miss <= TOLERANCE)
        )
    return Scene([curve, thresholds], text, conditions)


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
