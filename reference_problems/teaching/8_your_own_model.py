import marimo

app = marimo.App(width="medium")

with app.setup:
    import re
    from functools import lru_cache
    from inspect import cleandoc

    import cvxpy as cp
    import marimo as mo
    import numpy as np
    from formula import read
    from lesson import (
        RED,
        SHADE,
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

    import riata as ri

    TITLE = "Declare a model, and test a solution"
    INTRODUCTION = r"""
    Declare a penalty $P(b)$ and a constraint in cvxpy, where `b[0]` is $b_1$ and `b[1]` is $b_2$. The model minimises
    $L(b) + \lambda P(b)$ under the constraint, with $\lambda = 0.5$. The loss is $L(b) = \| b - z \|^2 / 2$, with
    $z = (2.5,\ 1.5)$.

    Write the constraint as $h(b) \le 0$, by moving everything to its smaller side. A point $b$ is the solution if
    there is a multiplier $\mu$ with which it meets the four conditions below. Propose both. Each condition is
    judged to within 0.05, so that a slider can meet it.

    **Try it.** The proposal $b = (2,\ 1)$ with $\mu = 0$ fails one condition. So does $b = (0,\ 0)$ with $\mu = 0$, and
    again with $\mu = 2$, but each time it is another. Find the proposal that meets all four. Then, in the live
    lesson, declare a model of your own, such as `cp.norm_inf(b)` under `cp.sum_squares(b) <= 1`.
    """
    CONTROLS = {
        "penalty": Control("penalty, in cvxpy", "cp.norm1(b)"),
        "constraint": Control("constraint, in cvxpy", "cp.sum(b) <= 1"),
        "b1": Control("b₁", 2, steps(-1, 3, 0.02), [-1, 0, 1, 2, 3]),
        "b2": Control("b₂", 1, steps(-1, 3, 0.02), [-1, 0, 1, 3]),
        "mu": Control("multiplier μ", 0, steps(-1, 3, 0.02), [-1, 0, 1, 2, 3]),
    }
    LAM = 0.5
    LEEWAY = 0.05
    GRID = steps(-1.5, 3.5, 0.125)

    X = np.sqrt(2) * np.eye(2)
    y = X @ [2.5, 1.5]


@app.function
def value_at(formula, point):
    """The value of a function of cvxpy's b at a point."""
    return float(formula(cp.Constant(np.array(point, dtype=float))).value)


@app.function
@lru_cache(maxsize=64)
def declare(penalty, constraint):
    """The model's coefficients and multiplier, and h on the picture's grid."""
    rule = read(constraint, cp.Variable(2))
    if not isinstance(rule, cp.constraints.Inequality) or rule.shape:
        raise ValueError("the constraint must be one inequality between two numbers, such as cp.max(b) <= 1")
    model = ri.Model(
        X,
        y,
        ri.CustomPenalty(lambda b: read(penalty, b)),
        constraints=lambda b: [read(constraint, b)],
        intercept=False,
    )
    fit = model.fit(LAM)
    h = [[value_at(lambda b: read(constraint, b).expr, (b1, b2)) for b1 in GRID] for b2 in GRID]
    return fit.coef, fit.explain().limits[0].multiplier, np.array(h)


@app.function
@lru_cache(maxsize=64)
def minimise_lagrangian(penalty, constraint, mu):
    """The b that minimises L + lam P + mu h, or None if that is not convex."""

    def terms(b):
        return LAM * read(penalty, b) + mu * read(constraint, b).expr

    if not terms(cp.Variable(2)).is_convex():
        return None
    return ri.Model(X, y, ri.CustomPenalty(terms), intercept=False).fit(1).coef


@app.function
def scene(penalty, constraint, b1, b2, mu):
    try:
        coef, multiplier, h_on_grid = declare(penalty, constraint)
        least = minimise_lagrangian(penalty, constraint, mu)
    except Exception as error:  # cvxpy raises plain Exceptions too, and each is the student's to read
        reason = re.sub(r"[\s`]+", " ", str(error))
        reason = re.sub(r"\(<lambda>, at .*?\)", "", reason)  # the student did not write that function
        return Scene([], f"**That model cannot be fitted:** `{reason}`", [])
    proposal = np.array([b1, b2])
    h = value_at(lambda b: read(constraint, b).expr, proposal)

    plane = panel("Your proposal", xlabel="b₁", ylabel="b₂", xlim=(-1.5, 3.5), ylim=(-1.5, 3.5))
    plane.contourf(GRID, GRID, h_on_grid, [-np.inf, 0], colors=[SHADE])
    plane.fill([], [], color=SHADE, label="feasible, h(b) ≤ 0")
    plane.plot(*proposal, "o", color=RED, label="proposal")
    if least is None:
        stationary = r"With $\mu < 0$ the Lagrangian is not convex, so it cannot vouch for any point."
    else:
        stationary = f"The Lagrangian is least at ${vector(least, 2)}$, and $b = {vector(proposal)}$."
        plane.plot(*least, "s", ms=13, mfc="none", color="black", label="least Lagrangian")

    conditions = [
        Condition("Primal feasibility", r"$h(b) \le 0$.", f"$h(b) = {number(h)}$.", h <= LEEWAY),
        Condition("Dual feasibility", r"$\mu \ge 0$.", rf"$\mu = {mu:g}$.", mu >= -LEEWAY),
        Condition(
            "Complementary slackness",
            r"$\mu \, h(b) = 0$: only a tight constraint has a multiplier.",
            rf"$\mu = {mu:g}$ and $h(b) = {number(h)}$.",
            min(abs(mu), abs(h)) <= LEEWAY,
        ),
        Condition(
            "Stationarity",
            r"$b$ minimises the Lagrangian, $L(b) + \lambda P(b) + \mu \, h(b)$.",
            stationary,
            least is not None and abs(least - proposal).max() <= LEEWAY,
        ),
    ]
    failing = [condition.name.lower() for condition in conditions if not condition.holds]
    verdict = f"Your proposal fails: {', '.join(failing)}." if failing else "Your proposal is the solution."
    text = (
        f"**{verdict}**\n\n<details><summary>riata's answer</summary>"
        f"b₁ = {number(coef[0], 2)}, b₂ = {number(coef[1], 2)} and μ = {number(multiplier, 2)}.</details>"
    )
    return Scene([plane], text, conditions)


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
