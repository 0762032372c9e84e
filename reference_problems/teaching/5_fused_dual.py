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
        logarithmic,
        number,
        panel,
        show,
        steps,
        widgets,
    )

    import riata as ri

    TITLE = "The fused lasso's dual"
    INTRODUCTION = r"""
    The fused lasso fits a level $\theta_i$ to each point $y_i$ of a signal. It minimises the squared error
    $\frac{1}{2} \sum_i (y_i - \theta_i)^2$ plus $\lambda \sum_i |\theta_{i+1} - \theta_i|$, so the fit is flat
    but for a few jumps.

    Its dual problem has a variable between each two neighbours, and that variable is a running sum:
    $u_i = \sum_{k \le i} (\theta_k - y_k)$. The fit is optimal when $u$ stays in the tube from $-\lambda$ to
    $\lambda$, touches the top at each jump up and the bottom at each jump down, and ends at 0.

    **Try it.** At $\lambda = 0$ the fit is the data. Raise $\lambda$: the tube widens, $u$ lets go of its walls, and
    segments merge. By $\lambda = 60$ it touches nowhere, and the fit is the mean.
    """
    ON_PAGE = [0, 0.1, 0.2, 0.5, 1, 2, 4, 8, 12, 16, 24, 32, 60]
    CONTROLS = {"lam": Control("λ", 4, sorted({*ON_PAGE, *steps(0, 1, 0.1), *steps(1, 60, 1)}), ON_PAGE)}

    y = np.repeat([0.0, 2, 0.8, -1], [25, 20, 30, 25]) + 0.5 * np.random.default_rng(0).standard_normal(100)
    model = ri.fused_signal(y)


@app.function
def scene(lam):
    theta = model.fit(lam).coef
    u = np.cumsum(theta - y)
    differences = np.diff(theta)
    jumps = np.flatnonzero(differences)
    positions = np.arange(1, len(y) + 1)

    signal = panel(
        "The signal and its fit", xlabel="position i", ylabel="level", xlim=(-2, 103), ylim=(-2.5, 3.5)
    )
    signal.plot(positions, y, ".", ms=4, color="0.6", label="data y")
    signal.plot(positions, theta, drawstyle="steps-mid", lw=1.5, label="fit θ")

    tube = panel("The dual in its tube", xlabel="position i", ylabel="running sum u (log scale)")
    logarithmic(tube, "y", [-30, -10, -3, -1, 0, 1, 3, 10, 30])
    tube.set(xlim=(-2, 103), ylim=(-90, 90))
    tube.axhspan(-lam, lam, color=SHADE, label="the tube, ±λ")
    tube.plot(positions + 0.5, u, lw=1.2, label="running sum u")
    for sign, marker, label in ((1, "^", "the fit jumps up"), (-1, "v", "the fit jumps down")):
        at = np.flatnonzero(np.sign(differences) == sign)
        tube.plot(positions[at] + 0.5, u[at], marker, ms=5, color=RED, label=label)

    text = f"**The fit has {len(jumps) + 1} segment{'s' if len(jumps) else ''}.**"
    touches = "The fit has no jump."
    if len(jumps):
        i = np.argmax(abs(differences))
        touches = (
            rf"The largest jump is $\theta_{{{i + 2}}} - \theta_{{{i + 1}}} = {{{number(differences[i])}}}$,"
            f" and there $u_{{{i + 1}}} = {{{number(u[i])}}}$."
        )
    conditions = [
        Condition(
            "Inside the tube",
            r"$|u_i| \le \lambda$ at every $i$.",
            rf"The largest is ${number(abs(u).max())}$, and $\lambda = {lam:g}$.",
            abs(u).max() <= lam + TOLERANCE,
        ),
        Condition(
            "On a wall at each jump",
            r"Where the fit jumps, $u_i = \lambda \, \mathrm{sign}(\theta_{i+1} - \theta_i)$.",
            touches,
            np.allclose(u[jumps], lam * np.sign(differences[jumps]), atol=TOLERANCE),
        ),
        Condition(
            "Back to zero",
            "The residuals sum to 0, so the last $u_i$ is 0.",
            f"$u_{{100}} = {number(u[-1])}$.",
            abs(u[-1]) <= TOLERANCE,
        ),
    ]
    return Scene([signal, tube], text, conditions)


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
