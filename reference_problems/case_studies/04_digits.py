"""Handwritten digits: the multinomial lasso, and the pixels that speak for and against each digit."""

import matplotlib.pyplot as plt
import numpy as np
from common import full_size, report, save
from sklearn.datasets import load_digits

import riata as ri

train, test = full_size("zip_train.npz"), full_size("zip_test.npz")
if train is None or test is None:
    print("Data: 8 x 8 digits, as shipped in scikit-learn")
    X, y = load_digits(return_X_y=True)
    train, test = {"X": X[::2] / 8 - 1, "y": y[::2]}, {"X": X[1::2] / 8 - 1, "y": y[1::2]}

path = ri.lasso(train["X"], ri.Multinomial(train["y"])).path(n_lams=40, min_ratio=0.003)
errors = (path.predict(test["X"], kind="class") != test["y"]).mean(axis=1)
fit = path[-1]
print(
    f"Test error {errors[-1]:.1%}, with {np.count_nonzero(fit.coef)} of {fit.coef.size} coefficients non-zero"
)
report("Multinomial lasso", fit)

figure = plt.figure(figsize=(14, 4.2), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[1, 2.2])
ax = left.subplots()
ax.semilogx(path.lams, errors)
ax.set(xlabel=r"$\lambda$", ylabel="test error", ylim=(0, 0.4))
ax.invert_xaxis()
side, limit = round(len(fit.coef) ** 0.5), np.quantile(abs(fit.coef), 0.995)
images = right.subplots(2, 5)
for digit, ax in enumerate(images.flat):
    image = ax.imshow(fit.coef[:, digit].reshape(side, side), cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set(title=str(digit), xticks=[], yticks=[])
right.colorbar(image, ax=images, label="coefficient of ink in the pixel")
save(figure)
