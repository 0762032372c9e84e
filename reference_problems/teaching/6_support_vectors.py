import marimo

app = marimo.App(width="medium")

with app.setup:
    from inspect import cleandoc

    import marimo as mo
    import numpy as np
    from lesson import (
        BLUE,
        ORANGE,
        TOLERANCE,
        Condition,
        Control,
        Scene,
        number,
        panel,
        show,
        vector,
        widgets,
    )
    from scipy.optimize import lsq_linear

    import riata as ri

    TITLE = "Support vectors are complementary slackness"
    INTRODUCTION = r"""
    Each of $N$ rows has a point $x_i$ in the plane and a class $s_i$, which is $1$ or $-1$. A line with
    coefficients $b$ and intercept $b_0$ gives the row the *margin* $m_i = s_i (b_0 + x_i^\top b)$. The support
    vector machine minimises the mean of $\max(0, 1 - m_i)$, plus $\lambda \| b \|^2 / 2$.

    Each row has a multiplier $a_i$ between 0 and 1, and complementary slackness ties it to the margin: $a_i = 0$
    where $m_i > 1$, and $a_i = 1$ where $m_i < 1$. Only a row on a dashed line, where $m_i = 1$, may take a value
    between. The rows with $m_i \le 1$ are the *support vectors*. The others play no part in $b$.

    **Try it.** At $\lambda = 6$ every row is a support vector. Lower $\lambda$: the dashed lines close in, and fewer
    rows hold them up, until the line stops moving. There is no solution at $\lambda = 0$, which in riata means a *hard
    margin*, with no row between the dashed lines: these classes overlap.
    """
    LAMS = [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 1, 2, 3, 6]
    CONTROLS = {"lam": Control("λ", 0.1, LAMS, LAMS)}

    s = np.repeat([-1, 1], 30)
    X = np.random.default_rng(2).standard_normal((60, 2)) + s[:, None] * [1.1, 0.7]
    model = ri.svm(X, s)


@app.function
def scene(lam):
    fit = model.fit(lam)
    b = fit.coef
    margins = s * fit.predict(X, kind="link")
    on = abs(margins - 1) <= TOLERANCE
    inside = (margins < 1) & ~on
    beyond = (margins > 1) & ~on

    # Slackness fixes each multiplier off the dashed lines; stationarity gives the few on them.
    signed_rows = np.column_stack([X, np.ones(len(s))]).T * s
    a = inside.astype(float)
    if on.any():
        missing = np.append(len(s) * lam * b, 0) - signed_rows @ a
        a[on] = lsq_linear(signed_rows[:, on], missing, (0, 1), method="bvls").x
    sums = signed_rows @ a

    plane = panel("The rows and the line", xlabel="first column", ylabel="second column")
    plane.set(xlim=(-6.1, 6.1), ylim=(-5, 5))
    u, v = np.meshgrid([-7, 7], [-7, 7])
    link = fit.intercept + b[0] * u + b[1] * v
    plane.contour(u, v, link, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"], linewidths=1)
    step = panel("Every row lies on the step", xlabel="margin m", ylabel="multiplier a", ylim=(-0.1, 1.1))
    step.plot([min(margins.min(), 0), 1, 1, max(margins.max(), 2)], [1, 1, 0, 0], color="0.7")
    for sign, colour in ((1, BLUE), (-1, ORANGE)):
        plane.plot(*X[s == sign].T, "o", ms=3, color=colour, label=f"class {sign}")
        step.plot(margins[s == sign], a[s == sign], "o", ms=4, color=colour, label=f"class {sign}")
    plane.plot(
        *X[fit.support_vectors].T, "o", ms=7, mfc="none", mew=0.6, color="black", label="support vector"
    )

    text = (
        f"**{len(fit.support_vectors)} of the 60 rows are support vectors.** Each dashed line is"
        rf" $1 / \| b \| = {number(fit.margin)}$ from the solid one."
    )
    between = f", with $a_i$ of {', '.join(map(number, a[on]))}" if on.any() else ""
    conditions = [
        Condition(
            "Complementary slackness",
            r"$a_i = 0$ where $m_i > 1$, and $a_i = 1$ where $m_i < 1$; always $0 \le a_i \le 1$.",
            f"Rows with $m_i > 1$: {beyond.sum()}. With $m_i < 1$: {inside.sum()}. With $m_i = 1$: {on.sum()}{between}.",
            np.allclose(np.maximum(0, 1 - margins), a * (1 - margins), atol=TOLERANCE),
        ),
        Condition(
            "Stationarity in $b$",
            r"$N \lambda b = \sum_i a_i s_i x_i$.",
            f"The left side is ${vector(len(s) * lam * b)}$, and the right is ${vector(sums[:2])}$.",
            np.allclose(len(s) * lam * b, sums[:2], atol=TOLERANCE),
        ),
        Condition(
            "Stationarity in $b_0$",
            r"The two classes balance: $\sum_i a_i s_i = 0$.",
            f"The multipliers sum to ${number(a[s > 0].sum())}$ in one class, and ${number(a[s < 0].sum())}$ in the other.",
            abs(sums[2]) <= TOLERANCE,
        ),
    ]
    return Scene([plane, step], text, conditions)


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
