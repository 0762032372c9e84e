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
    # The bound form and the Lagrangian form

    Minimising the loss subject to $P(b) \le t$ stops where a contour of the loss first touches the ball.
    There the loss pulls straight out of the ball, and the strength of the pull is the multiplier $\lambda$.
    Minimising loss $+ \lambda P(b)$ with that $\lambda$ gives the same point.

    A ball with corners gives zeros. A group's ball is round within the group, and has edges between groups.

    **Try it.** Raise $t$ until the ball holds the least-squares fit. The bound goes slack and $\lambda$ becomes 0.
    """)
    return


@app.cell
def _():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((60, 3)) + 0.7 * rng.standard_normal((60, 1))
    X -= X.mean(axis=0)
    y = X @ [1.6, 0.4, 0.7]
    groups = [0, 0, 1]

    def group_norm(b):
        return np.hypot(b[0], b[1]) + abs(b[2])

    # Each penalty, with the same function in NumPy to draw its ball.
    balls = {
        "l1": (ri.L1(), lambda b: abs(b).sum(axis=0)),
        "l2": (ri.Ridge(), lambda b: (b**2).sum(axis=0) / 2),
        "elastic net": (ri.ElasticNet(0.5), lambda b: (abs(b) / 2 + b**2 / 4).sum(axis=0)),
        "group": (ri.Group(groups, [1, 1]), group_norm),
        "sparse group": (
            ri.SparseGroup(groups, 0.5, [1, 1]),
            lambda b: (group_norm(b) + abs(b).sum(axis=0)) / 2,
        ),
    }
    return X, balls, y


@app.cell
def _():
    bound = mo.ui.slider(0.1, 3.0, 0.05, value=0.7, label="bound t", show_value=True)
    bound
    return (bound,)


@app.cell
def _(X, balls, bound, y):
    figure, panels = plt.subplots(2, 5, figsize=(15, 6.4), layout="constrained")
    u, v = np.meshgrid(*[np.linspace(-2.2, 2.2, 200)] * 2)
    lines = ["| ball | multiplier | bound form | Lagrangian form |", "|---|---|---|---|"]
    for column, (name, (penalty, size)) in zip(panels.T, balls.items(), strict=True):
        model = ri.Model(X, y, penalty)
        fit = model.fit(bound=bound.value)
        lines.append(f"| {name} | {fit.lam:.3f} | {fit.coef.round(3)} | {model.fit(fit.lam).coef.round(3)} |")
        for ax, other in zip(column, (1, 2), strict=True):  # two slices through the solution
            b = np.tile(fit.coef[:, None, None], (1, *u.shape))
            b[0], b[other] = u, v
            loss = ((np.tensordot(X, b, 1) - y[:, None, None]) ** 2).mean(axis=0) / 2
            ax.contourf(u, v, size(b), [-1, bound.value], colors="lightsteelblue")
            ax.contour(u, v, loss, fit.objective + np.array([0, 0.5, 1.5, 3]), colors="0.4", linewidths=0.8)
            ax.plot(fit.coef[0], fit.coef[other], "o", color="tab:red")
            ax.axhline(0, color="black", lw=0.4)
            ax.axvline(0, color="black", lw=0.4)
            ax.set(xlabel="$b_1$", ylabel=f"$b_{other + 1}$", aspect="equal")
        column[0].set_title(rf"{name}: $\lambda$ = {fit.lam:.2f}")
    figure.suptitle(
        r"Balls and loss contours, sliced through the solution. The groups are $\{b_1, b_2\}$ and $\{b_3\}$."
    )
    mo.vstack([figure, mo.md("\n".join(lines))])
    return


if __name__ == "__main__":
    app.run()
