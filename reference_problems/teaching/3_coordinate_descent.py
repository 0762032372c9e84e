import marimo

app = marimo.App(width="medium")

with app.setup:
    from functools import cache
    from inspect import cleandoc

    import marimo as mo
    import numpy as np
    from lesson import (
        RED,
        TOLERANCE,
        Condition,
        Control,
        Scene,
        logarithmic,
        panel,
        show,
        steps,
        vector,
        widgets,
    )

    import riata as ri

    TITLE = "Coordinate descent, step by step"
    INTRODUCTION = r"""
    This lasso has two standardised columns, $x_1$ and $x_2$, and $\lambda = 0.3$. Each step minimises the
    objective over one coefficient, $b_1$ and $b_2$ in turn. With $r$ the residual and $c_j = x_j^\top r / N$, the
    step replaces $b_j$ by $b_j + c_j$, soft-thresholded at $\lambda$.

    The residual, shrunk until no $|c_j|$ exceeds $\lambda$, is a feasible point of the dual problem. The *duality
    gap* between the two objectives bounds how far we are from the least, with no need to know the solution.

    **Try it.** Take steps until both conditions hold. With uncorrelated columns, 2 are enough. At a correlation
    of 0.98 the valley is narrow and the steps creep along it: 100 are not enough. That is why riata,
    where it can, solves for all the non-zero coefficients at once.
    """
    LAM = 0.3
    COUNTS = [*range(21), 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 700, 1000]
    CONTROLS = {
        "count": Control("steps", 6, COUNTS, [0, 1, 2, 3, 6, 20, 100, 1000]),
        "correlation": Control(
            "correlation of the columns", 0.8, steps(-0.98, 0.98, 0.02), [-0.98, 0, 0.8, 0.98]
        ),
    }
    MIN_GAP = 1e-12  # smaller ones are rounding, and are drawn here


@app.function
@cache
def descend(correlation):
    """The data, the coefficients after each step, the duality gap at each of COUNTS, and the solution."""
    noise = np.random.default_rng(0).standard_normal((50, 3))
    basis = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(50)
    X = basis[:, :2] @ np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    y = X @ [1.0, 2.0] + basis[:, 2] / 2

    iterates = np.zeros((COUNTS[-1] + 1, 2))
    for step in range(COUNTS[-1]):
        j = step % 2
        b = iterates[step].copy()
        z = b[j] + X[:, j] @ (y - X @ b) / len(y)
        b[j] = np.sign(z) * max(abs(z) - LAM, 0)
        iterates[step + 1] = b
    model = ri.lasso(X, y)
    gaps = np.array([model.certify(b, 0, LAM).gap for b in iterates[COUNTS]])
    return X, y, iterates, gaps, model.fit(LAM)


@app.function
def scene(count, correlation):
    X, y, iterates, gaps, best = descend(correlation)
    b = iterates[int(count)]
    c = X.T @ (y - X @ b) / len(y)

    def excess(points):
        return ((points @ X.T - y) ** 2).mean(axis=-1) / 2 + LAM * abs(points).sum(axis=-1) - best.objective

    plane = panel("Contours of the objective", xlabel="b₁", ylabel="b₂", xlim=(-1, 3), ylim=(-0.5, 2.5))
    u, v = np.meshgrid(steps(-1, 3, 0.05), steps(-0.5, 2.5, 0.05))
    plane.contour(
        u, v, excess(np.stack([u, v], axis=-1)), [0.03, 0.12, 0.5, 1.5], colors="0.75", linewidths=0.8
    )
    plane.plot(*best.coef, "*", ms=14, color=RED, label="solution")
    plane.plot(*iterates[: int(count) + 1].T, "o-", ms=5, lw=1.2, markevery=[-1], label="the steps so far")

    taken = COUNTS[: COUNTS.index(count) + 1]
    gap = gaps[: len(taken)]
    closing = panel("The gap bounds the excess", xlabel="steps (log scale)", ylabel="log₁₀ of the amount")
    logarithmic(closing, "x", [0, 1, 10, 100, 1000])
    closing.set(xlim=(-0.1, 1300), ylim=(-12.7, 1.5))
    for amounts, label in ((gap, "duality gap"), (excess(iterates[taken]), "excess over the least")):
        closing.plot(taken, np.log10(np.maximum(amounts, MIN_GAP)), ".-", label=label)

    text = f"**After {count:g} step{'' if count == 1 else 's'},** $b = {vector(b)}$. "
    if gap[-1] > MIN_GAP:
        text += f"The duality gap is {gap[-1]:.2g}, so the objective is at most that far above its least."
    else:
        text += "The duality gap has closed to rounding, which the picture draws at $10^{-12}$."
    conditions = []
    for j, (coefficient, product) in enumerate(zip(b, c, strict=True), 1):
        if coefficient:
            statement = rf"As $b_{j} \ne 0$, it needs $c_{j} = \lambda \, \mathrm{{sign}}(b_{j}) = {LAM * np.sign(coefficient)}$."
            miss = abs(product - LAM * np.sign(coefficient))
        else:
            statement = rf"As $b_{j} = 0$, it needs $|c_{j}| \le \lambda = {LAM}$."
            miss = abs(product) - LAM
        evidence = f"$c_{j} = {round(product, 6) + 0.0:.6f}$."
        conditions.append(Condition(f"The condition on $b_{j}$", statement, evidence, miss <= TOLERANCE / 2))
    return Scene([plane, closing], text, conditions)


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
