"""20 Newsgroups: a sparse logistic lasso on far more features than messages."""

import numpy as np
import scipy.sparse as sp
from common import full_size, panels, report, save, simulated
from scipy.special import expit

import riata as ri

train, test = full_size("newsgroups_ngrams_train.npz"), full_size("newsgroups_ngrams_test.npz")
if train is None or test is None:
    rng = simulated("messages of 60 words from a Zipf vocabulary of 20,000, of which 300 matter")
    chance = 1 / np.arange(10, 20_010)
    words = rng.choice(20_000, 4000 * 60, p=chance / chance.sum())
    X = sp.csr_array((np.ones(len(words)), (np.arange(len(words)) // 60, words)), (4000, 20_000)).sign()
    y = rng.random(4000) < expit(X[:, :300] @ rng.normal(0, 1, 300))
    train, test = {"X": X[:2000], "y": y[:2000]}, {"X": X[2000:], "y": y[2000:]}

path = ri.lasso(train["X"], ri.Binomial(train["y"])).path(min_ratio=0.001)
errors = [(path.predict(part["X"], kind="class") != part["y"]).mean(axis=1) for part in (train, test)]
best = int(np.argmin(errors[1]))
print(f"{train['X'].shape[0]:,} messages, {train['X'].shape[1]:,} features; {path}")
print(f"Least test error {errors[1][best]:.1%}, at {path.deviance_explained[best]:.0%} of deviance explained")
report(f"There, with {len(path[best].support):,} features", path[best])

figure, (left, right) = panels(2)
left.plot(path.deviance_explained, errors[0], label="training")
left.plot(path.deviance_explained, errors[1], label="test")
left.set(xlabel="training deviance explained", ylabel="misclassification rate")
left.legend()
right.plot(path.deviance_explained, path.sparse_coefs.count_nonzero(axis=1))
right.set(xlabel="training deviance explained", ylabel="features selected")
save(figure)
