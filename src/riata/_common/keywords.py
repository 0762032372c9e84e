"""Errors for a keyword that is given to the wrong call, or by its name in another library."""

import difflib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# The names of scikit-learn, glmnet, glum and skglm, and ours for the same thing.
SYNONYMS = {
    "sample_weight": "weights",
    "sample_weights": "weights",
    "fit_intercept": "intercept",
    "normalize": "standardize",
    "standardise": "standardize",
    "penalty_factor": "factors",
    "penalty_factors": "factors",
    "alpha": "lam",
    "lambda": "lam",
    "lambda_": "lam",
    "lmda": "lam",
    "alphas": "lams",
    "lambdas": "lams",
    "n_alphas": "n_lams",
    "nlambda": "n_lams",
    "eps": "min_ratio",
    "lambda_min_ratio": "min_ratio",
    "thresh": "tol",
    "maxit": "max_iter",
    "cv": "folds",
    "nfolds": "folds",
    "n_folds": "folds",
    "foldid": "folds",
    "scoring": "measure",
    "type_measure": "measure",
    "random_state": "seed",
    "positive": "bounds",
    "lower_limits": "bounds",
    "upper_limits": "bounds",
    "lower_bounds": "bounds",
    "upper_bounds": "bounds",
}

# What takes each keyword, and a call that shows it.
PLACES = {
    "weights offset frequencies": ("a regression's loss", "ri.lasso(X, ri.Gaussian(y, {}=...))"),
    "strata start ties": ("the Cox loss", "ri.lasso(X, ri.Cox(time, event, {}=...))"),
    "factors": ("a regression's penalty", "ri.Model(X, y, ri.L1({}=...))"),
    "l1_ratio": ("a regression's penalty", "ri.Model(X, y, ri.ElasticNet({}=...))"),
    "intercept standardize unpenalized categorical reference missing constraints": (
        "a regression model",
        "ri.lasso(X, y, {}=...)",
    ),
    "bounds": ("a regression model", "ri.lasso(X, y, {}=(lower, upper))"),
    "lam bound": ("fit", "model.fit({}=...)"),
    "tol solver max_iter": ("fit, path or cv", "model.fit(lam, {}=...)"),
    "lams n_lams min_ratio progress": ("path or cv", "model.path({}=...)"),
    "folds groups measure seed n_jobs": ("cv", "model.cv({}=...)"),
}
PLACE_OF = {keyword: place for keywords, place in PLACES.items() for keyword in keywords.split()}

_GIVE_A_LOSS = "A loss takes the place of y, as in ri.lasso(X, ri.Binomial(y, link='probit'))."
NOTES = {
    "family": _GIVE_A_LOSS,
    "link": _GIVE_A_LOSS,
    "loss": _GIVE_A_LOSS,
    "penalty": "For any penalty, build ri.Model(X, y, penalty).",
    "C": "scikit-learn's C is 1 / (N lam), and lam belongs to fit: model.fit(lam=1 / (N * C)).",
    "alpha": "That is scikit-learn's alpha. glmnet's is l1_ratio: ri.elastic_net(X, y, l1_ratio=...).",
    "groups": "Those are groups of rows. For groups of columns: ri.group_lasso(X, y, groups).",
}


def explains_keywords(function: Function) -> Function:
    """Decorate a function or method, so that a keyword it does not take raises an error with advice."""
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    accepted = frozenset(names)

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        for keyword in keywords:
            if keyword not in accepted:
                caller = type(args[0]).__name__ if function.__name__ == "__init__" else function.__qualname__
                advice = _advice(keyword, names)
                raise TypeError(f"{caller}() got an unexpected keyword argument {keyword!r}. {advice}")
        return function(*args, **keywords)

    return cast(Function, checked)


def _advice(keyword: str, accepted: Sequence[str]) -> str:
    name = SYNONYMS.get(keyword, keyword)
    # Beside X or groups, `weights` are those of groups of columns, not of rows.
    weighs_groups = "weights" in accepted and ("X" in accepted or "groups" in accepted)
    if name == "factors" and weighs_groups:
        return "Each group's penalty is multiplied by its entry of weights=..."
    sentences = []
    if name in accepted and not (name == "weights" and weighs_groups):
        sentences.append(f"Write {name}={'(lower, upper)' if name == 'bounds' else '...'} instead.")
    elif name == "lam" and "lams" in accepted:
        sentences.append("Write lams=[...] instead, or solve at one lam with model.fit(lam=...).")
    elif name in PLACE_OF:
        place, call = PLACE_OF[name]
        sentences.append(f"It belongs to {place}, as in {call.format(name)}.")
    if keyword in NOTES:
        sentences.append(NOTES[keyword])
    if sentences:
        return " ".join(sentences)
    close = difflib.get_close_matches(keyword, accepted, 1)
    return f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(accepted)}."
