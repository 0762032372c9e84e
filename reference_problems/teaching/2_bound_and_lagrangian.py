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
        number,
        panel,
        show,
        steps,
        vector,
        widgets,
    )

    import riata as ri

    TITLE = "The bound form and the Lagrangian form"
    INTRODUCTION = r"""
    A *penalty* $P(b)$ measures the size of the coefficients, here $b_1$, $b_2$ and $b_3$. The *loss* $L(b)$ is
    half the mean squared residual. The points with $P(b) \le t$ form a ball, and the *bound form* minimises
    the loss within it. It stops where a contour of the loss first touches the ball.

    A larger ball would allow a lower loss, and the rate at which it falls with $t$ is the *multiplier* $\lambda$. With that
    $\lambda$ the *Lagrangian form*, which minimises $L(b) + \lambda P(b)$, gives the same point.

    **Try it.** Raise $t$ from 0 until the ball holds the least-squares fit: the bound goes slack and $\lambda$
    becomes 0. Then change the penalty. A ball with corners gives zeros. The group penalty treats $b_1$ and $b_2$
    as one group, so its ball is round in their plane and has corners towards $b_3$.
    """
    GROUPS = [0, 0, 1]
    # Each penalty: in riata, in LaTeX, and as its weights on the l1 norm, the groups' norms and half the squares.
    PENALTIES = {
        "lasso": (ri.L1(), r"|b_1| + |b_2| + |b_3|", (1, 0, 0)),
        "ridge": (ri.Ridge(), r"(b_1^2 + b_2^2 + b_3^2) / 2", (0, 0, 1)),
        "elastic net": (ri.ElasticNet(0.5), r"\sum_j (|b_j| / 2 + b_j^2 / 4)", (0.5, 0, 0.5)),
        "group": (ri.Group(GROUPS, [1, 1]), r"\sqrt{b_1^2 + b_2^2} + |b_3|", (0, 1, 0)),
        "sparse group": (
            ri.SparseGroup(GROUPS, 0.5, [1, 1]),
            r"(|b_1| + |b_2| + \sqrt{b_1^2 + b_2^2}) / 2 + |b_3|",
            (0.5, 0.5, 0),
        ),
    }
    CONTROLS = {
        "t": Control("bound t", 0.7, steps(0, 3, 0.05), [0, 0.3, 0.7, 1.2, 1.8, 2.4, 3]),
        "penalty": Control("penalty", "lasso", list(PENALTIES), list(PENALTIES)),
    }

    rng = np.random.default_rng(1)
    X = rng.standard_normal((60, 3)) + 0.7 * rng.standard_normal((60, 1))
    X -= X.mean(axis=0)
    least_squares = np.array([1.6, 0.4, 0.7])
    y = X @ least_squares


@app.function
def size(b, penalty):
    """P(b), with the coefficients along the last axis."""
    l1, groups, squares = PENALTIES[penalty][2]
    group_norms = np.hypot(b[..., 0], b[..., 1]) + abs(b[..., 2])
    return l1 * abs(b).sum(axis=-1) + groups * group_norms + squares * (b**2).sum(axis=-1) / 2


@app.function
def slice_through(b, plane, t, penalty):
    """The ball and the loss's contours in the plane of two coefficients, with the third held at the solution."""
    (held,) = {0, 1, 2} - set(plane)
    labels = ["b₁", "b₂", "b₃"]
    ax = panel(
        f"The slice at {labels[held]} = {number(b[held], 2)}",
        xlabel=labels[plane[0]],
        ylabel=labels[plane[1]],
        xlim=(-3.5, 5),
        ylim=(-3.49, 3.49),
    )
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    # The ball's edge along each direction, by bisection
    edge = np.tile(b, (len(circle), 1))
    radii = np.zeros((len(circle), 1))
    for step in 2.0 ** np.arange(1, -12, -1):
        edge[:, plane] = (radii + step) * circle
        radii[size(edge, penalty) <= t] += step
    ax.fill(*(radii * circle).T, facecolor=SHADE, edgecolor=BLUE, label="the ball, P(b) ≤ t")

    # In the plane, the loss is a constant plus |root' (b - centre)|^2 / 2, so its contours are ellipses.
    gram = X[:, plane].T @ X[:, plane] / len(y)
    centre = np.linalg.solve(gram, X[:, plane].T @ (y - X[:, held] * b[held]) / len(y))
    root = np.linalg.cholesky(gram)
    touching = np.linalg.norm((b[plane] - centre) @ root)
    ellipse = circle @ np.linalg.inv(root)
    ax.plot(*(centre + touching * ellipse).T, color="black", lw=1, label="contour of the loss")
    ax.plot(*centre, "+", color="black", ms=10, label="least loss in the slice")
    ax.plot(*b[plane], "o", color=RED, ms=5, label="solution")
    ax.axhline(0, color=GREY, lw=0.4)
    ax.axvline(0, color=GREY, lw=0.4)
    return ax


@app.function
def scene(t, penalty):
    term, formula, _ = PENALTIES[penalty]
    model = ri.Model(X, y, term)
    fit = model.fit(bound=t)
    b = fit.coef
    lam = fit.lam
    slack = t - size(b, penalty)
    panels = [slice_through(b, plane, t, penalty) for plane in ([0, 1], [0, 2])]
    text = f"The {penalty} penalty is ${{P(b) = {formula}}}$.\n\nThe bound form gives $b = {vector(b)}$"
    feasible = Condition(
        "Primal feasibility",
        r"$P(b) \le t$.",
        f"$P(b) = {number(t - slack)}$ and $t = {t:g}$.",
        slack >= -TOLERANCE,
    )
    if t == 0 and penalty == "ridge":
        text += (
            r", the only point of the ball. **No multiplier exists:** ridge has no slope at 0, so the Lagrangian"
            r" form only nears this point as $\lambda$ grows without end."
        )
        return Scene(panels, text, [feasible])

    lagrangian = model.fit(lam).coef
    text += (
        rf", with $\lambda = {number(lam)}$. **The bound is {'slack' if slack > TOLERANCE else 'tight'}.**"
    )
    if t == 0:
        text += r" Any larger $\lambda$ would serve too."
    conditions = [
        feasible,
        Condition("Dual feasibility", r"$\lambda \ge 0$.", rf"$\lambda = {number(lam)}$.", lam >= 0),
        Condition(
            "Complementary slackness",
            r"$\lambda \, (t - P(b)) = 0$.",
            rf"$\lambda = {number(lam)}$ and $t - P(b) = {number(slack)}$.",
            abs(lam * slack) <= TOLERANCE,
        ),
        Condition(
            "Stationarity",
            r"$b$ minimises $L(b) + \lambda P(b)$.",
            f"The Lagrangian form gives ${vector(lagrangian)}$.",
            np.allclose(lagrangian, b, atol=TOLERANCE),
        ),
    ]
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
