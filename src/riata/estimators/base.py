"""What the estimators share."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from riata import checks
from riata.arrays import Array
from riata.design.alignment import check_aligned
from riata.design.read import is_dask, read_new_rows
from riata.design.tables import is_frame
from riata.losses.base import Loss
from riata.model import Model
from riata.penalties.elastic_net import L1, Ridge
from riata.results.fit import Fit
from riata.solver import Settings
from riata.solving.dispatch import choose, solve

NAMED_PENALTIES = {"l1": L1(), "l2": Ridge()}
HOLDING_X = ("fit_", "fits_")
MOST_POLISHED = 20_000  # entries of X
ROUNDING = 1e-10


class SparseEstimator(BaseEstimator):
    """A subclass lists all its parameters, as scikit-learn asks, and sets `coef_` with a row an output."""

    coef_: Array

    def __init__(
        self,
        penalty: Any,
        lam: float | None,
        standardize: bool,
        unpenalized: Any,
        categorical: Any,
        cv: Any,
        measure: str,
        rule: str,
        seed: int | None,
        n_jobs: int | None,
        tol: float,
    ) -> None:
        self.penalty, self.lam, self.standardize = penalty, lam, standardize
        self.unpenalized, self.categorical = unpenalized, categorical
        self.cv, self.measure, self.rule = cv, measure, rule
        self.seed, self.n_jobs, self.tol = seed, n_jobs, tol

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with the penalty's own as `penalty__l1_ratio` and the like."""
        params = super().get_params(deep)
        if deep and dataclasses.is_dataclass(self.penalty):
            names = (field.name for field in dataclasses.fields(self.penalty))
            params |= {f"penalty__{name}": getattr(self.penalty, name) for name in names}
        return params

    def set_params(self, **params: Any) -> Self:
        """A penalty never changes, so `penalty__name` replaces it with a copy."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith("penalty__")}
        super().set_params(**params)
        if unknown := nested.keys() - self.get_params().keys():
            raise ValueError(f"{min(unknown)} is not a parameter of the penalty {self.penalty!r}")
        if nested:
            changes = {name.removeprefix("penalty__"): value for name, value in nested.items()}
            self.penalty = dataclasses.replace(self.penalty, **changes)
        return self

    @property
    def feature_importances_(self) -> Array:
        """The norm of the coefficients of each of the caller's columns, over its dummies and outputs."""
        check_is_fitted(self)
        return np.sqrt(np.bincount(self.columns_.source, np.sum(np.atleast_2d(self.coef_) ** 2, axis=0)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in HOLDING_X}

    def _checked(self, X: Any, reset: bool) -> Any:
        """X as scikit-learn checks it. Frames and Dask arrays pass unconverted, and riata looks for NaN."""
        plain = type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size > 0
        if not (plain or is_frame(X) or is_dask(X)):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
        if reset or not is_frame(X):  # a frame to predict is matched by name
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _training_data(self, X: Any, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return self._checked(X, reset=True)

    def _fit(self, X: Any, loss: Loss, intercept: bool) -> Fit:
        checks.choice(self.rule, "rule", ("min", "1se"))
        penalty = "l1" if self.penalty is None else self.penalty
        if isinstance(penalty, str):
            penalty = NAMED_PENALTIES[checks.choice(penalty, "penalty, if a name,", NAMED_PENALTIES)]
        options = {name: getattr(self, name) for name in ("standardize", "unpenalized", "categorical")}
        model = Model(X, loss, penalty, intercept=intercept, **options)
        self.columns_ = model.declaration.columns
        self._needs_offset = loss.offset is not None
        if self.lam is not None:
            return _to_rounding(model, self.lam, self.tol) or model.fit(self.lam, tol=self.tol)
        if (rows := int(np.count_nonzero(loss.weights))) < 2:
            raise ValueError("lam=None cross-validates, which cannot be done with 1 sample")
        folds = min(10, rows) if self.cv is None else self.cv
        cv = model.cv(folds, None, self.measure, self.seed, self.n_jobs, tol=self.tol, progress=False)
        fit = cv.fit(self.rule)
        return _to_rounding(model, fit.lam, self.tol) or fit

    def _products(self, X: Any, offset: Any) -> Array:
        """X b: (N,), or a column for each row of `coef_`."""
        check_is_fitted(self)
        if offset is None and self._needs_offset:
            raise ValueError("offset is needed: the model was fitted with one")
        check_aligned({"X": checks.row_index(X), "offset": checks.row_index(offset)})
        design = read_new_rows(self._checked(X, reset=False), self.columns_)
        return design.matmul(self.coef_).T


def _to_rounding(model: Model, lam: float, tol: float) -> Fit | None:
    """A small fit taken well past `tol`: scikit-learn asks that weighted and repeated rows agree to 1e-7."""
    problem, lams = model.declaration.problem, np.array([checks.number(lam, "lam")])
    tol, solver = checks.number(tol, "tol", 0, 1, strict=True), choose(problem)
    if len(problem.loss) * problem.size > MOST_POLISHED or solver.name != "fast" or not problem.convex:
        return None
    solution = solve(problem, solver, lams, Settings(min(tol, ROUNDING)))
    return Fit.of(model.declaration, solution, solver.name, tol) if solution.kkt[0] <= tol else None


def without_data(loss: Loss) -> Loss:
    """A loss that can still turn a linear predictor into a prediction."""
    return loss.take(np.zeros(0, np.intp)).replaced(row_indexes={})


def with_offset(eta: Array, loss: Loss, offset: Any) -> Array:
    return eta if offset is None else eta + loss.read_offset(offset, len(eta))
