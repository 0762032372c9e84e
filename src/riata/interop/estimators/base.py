"""What the estimators share."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from riata._common import checks
from riata._common.arrays import Array
from riata.data.alignment import check_aligned
from riata.data.columns import Columns
from riata.data.mutation_guard import checked_once
from riata.data.read import is_dask, read_new_rows
from riata.data.tables import is_frame, is_gap
from riata.data.text import check_levels
from riata.interop.estimators.selectors import ReadBySelectors, column_sizes, penalty_kind
from riata.losses.base import Loss
from riata.model import Model
from riata.penalties.elastic_net import L1, Ridge
from riata.problem.new_rows import ordered_product
from riata.results.fit import Fit
from riata.results.saved.document import write_document
from riata.results.saved.model import SavedModel
from riata.selection.folds import DEFAULT_FOLDS
from riata.solvers.base import Settings
from riata.solvers.dispatch import choose, solve

NAMED_PENALTIES = {"l1": L1(), "l2": Ridge()}
MAX_TIGHT_ENTRIES = 20_000  # of X: a larger fit is not taken past `tol`
TIGHT_TOL = 1e-10


@dataclasses.dataclass(frozen=True)
class NotSaved:
    """Stands in a loaded estimator for a parameter that was an object, such as a penalty or a splitter."""

    kind: str


class SparseEstimator(BaseEstimator):
    """A subclass lists all its parameters, as scikit-learn asks, and sets `coef_` with a row an output."""

    coef_ = ReadBySelectors("_get_feature_importances", column_sizes)
    penalty = ReadBySelectors("_calculate_threshold", penalty_kind)
    __metadata_request__fit: ClassVar = {"groups": True}  # as a group splitter does, it asks for them

    def __init__(
        self,
        penalty: Any,
        lam: float | None,
        standardize: bool,
        unpenalized: Any,
        categorical: Any,
        reference: Any,
        missing: str,
        cv: Any,
        measure: str,
        rule: str,
        seed: int | None,
        n_jobs: int | None,
        tol: float,
    ) -> None:
        self.penalty = penalty
        self.lam = lam
        self.standardize = standardize
        self.unpenalized = unpenalized
        self.categorical = categorical
        self.reference = reference
        self.missing = missing
        self.cv = cv
        self.measure = measure
        self.rule = rule
        self.seed = seed
        self.n_jobs = n_jobs
        self.tol = tol

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name.

        Args:
            deep: Whether to add the penalty's own, as `penalty__l1_ratio` and the like.
        """
        params = super().get_params(deep)
        if deep and dataclasses.is_dataclass(self.penalty) and not isinstance(self.penalty, NotSaved):
            names = (field.name for field in dataclasses.fields(self.penalty))
            params |= {f"penalty__{name}": getattr(self.penalty, name) for name in names}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters, and return the estimator.

        Args:
            **params: New values, by name. A penalty never changes, so `penalty__name` replaces it with a
                copy.
        """
        nested = {name: params.pop(name) for name in list(params) if name.startswith("penalty__")}
        super().set_params(**params)
        if unknown := nested.keys() - self.get_params().keys():
            raise ValueError(f"{min(unknown)} is not a parameter of the penalty {self.penalty!r}")
        if nested:
            changes = {name.removeprefix("penalty__"): value for name, value in nested.items()}
            self.penalty = dataclasses.replace(self.penalty, **changes)
        return self

    @property
    def coef_names_(self) -> Array:
        """The name of each coefficient, along the last axis of `coef_`: a dummy's is like "site=west"."""
        check_is_fitted(self)
        return np.array(self.columns_.names, dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """The norm of the coefficients of each of the caller's columns, over its dummies and outputs."""
        check_is_fitted(self)
        return np.sqrt(np.bincount(self.columns_.given, np.sum(np.atleast_2d(self.coef_) ** 2, axis=0)))

    def save(self, path: Any) -> None:
        """Write the fitted estimator to one JSON file, which `riata.load` opens as a fitted estimator.

        The file holds no training rows, and every later release opens it.

        Args:
            path: The file's name. A file that is already there is replaced, whole or not at all.
        """
        from riata.interop.estimators.saving import describe_estimator

        check_is_fitted(self)
        write_document(path, {"estimator": describe_estimator(self)})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """X as scikit-learn checks it. Frames and Dask arrays pass unconverted, and riata looks for NaN."""
        plain = type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size > 0
        if not (plain or is_frame(X) or is_dask(X) or _text_columns(X)):
            X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
        if reset or not is_frame(X):  # a frame to predict is matched by name
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _training_data(self, X: Any, y: Any) -> Any:
        if unset := [name for name, value in vars(self).items() if isinstance(value, NotSaved)]:
            raise ValueError(
                f"a saved file does not hold {', '.join(unset)}: use set_params before fitting again"
            )
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return self._checked(X, reset=True)

    @checked_once()
    def _fit(self, X: Any, loss: Loss, intercept: bool, groups: Any) -> Fit:
        checks.choice(self.rule, "rule", ("min", "1se"))
        penalty = "l1" if self.penalty is None else self.penalty
        if isinstance(penalty, str):
            penalty = NAMED_PENALTIES[checks.choice(penalty, "penalty, if a name,", NAMED_PENALTIES)]
        options = {
            name: getattr(self, name) for name in ("standardize", "unpenalized", "reference", "missing")
        }
        options["categorical"] = _with_text_columns(X, self.categorical)
        model = Model(X, loss, penalty, intercept=intercept, **options)
        declaration: Any = model.declaration
        self.columns_ = declaration.columns
        self._scale = declaration.scale
        self._needs_offset = loss.offset is not None
        if groups is not None and len(groups) != len(loss):
            raise ValueError(f"groups has length {len(groups)}, but X has {len(loss)} rows")
        if self.lam is not None:
            return _tight_fit(model, self.lam, self.tol) or model.fit(self.lam, tol=self.tol)
        if np.count_nonzero(loss.weights) < 2:
            raise ValueError("lam=None cross-validates, which cannot be done with 1 sample")
        folds = DEFAULT_FOLDS if self.cv is None else self.cv
        cv = model.cv(
            folds,
            None,
            self.measure,
            self.seed,
            self.n_jobs,
            groups=groups,
            tol=self.tol,
            progress=False,
        )
        fit = cv.fit(self.rule)
        return _tight_fit(model, fit.lam, self.tol) or fit

    def _products(self, X: Any, offset: Any) -> Array:
        """X b: (N,), or a column for each row of `coef_`."""
        check_is_fitted(self)
        if offset is None and self._needs_offset:
            raise ValueError("offset is needed: the model was fitted with one")
        check_aligned({"X": checks.row_index(X), "offset": checks.row_index(offset)})
        X = self._checked(X, reset=False)
        fits = self._fits
        if isinstance(fits[0], SavedModel):
            products = [fit._function(X, "warn") for fit in fits]
        elif len(fits) > 1 and self.columns_.imputes:  # models of different rows have different medians
            products = [
                ordered_product(read_new_rows(X, fit.declaration.columns, "warn"), fit.coef) for fit in fits
            ]
        else:
            return ordered_product(read_new_rows(X, self.columns_, "warn"), self.coef_.T)
        return np.column_stack(products).reshape(-1, *self.coef_.shape[:-1])

    @property
    def _fits(self) -> list[Any]:
        return self.fits_ if hasattr(self, "fits_") else [self.fit_]


def _text_columns(X: Any) -> list[int]:
    """Those of an array of objects, which is how an ensemble such as bagging hands a frame on."""
    if not (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2 and len(X)):
        return []
    firsts = (next((value for value in column if not is_gap(value)), None) for column in X.T)
    return [j for j, value in enumerate(firsts) if isinstance(value, str)]


def _with_text_columns(X: Any, categorical: Any) -> Any:
    """`categorical`, and the text of an array of objects if it passes the checks of a frame's."""
    if not (text := _text_columns(X)):
        return categorical
    listed = set() if categorical is None else set(Columns(X.shape[1]).variables(categorical, "categorical"))
    for j in sorted(set(text) - listed):
        check_levels([level for level in dict.fromkeys(X[:, j]) if not is_gap(level)], len(X), str(j))
    return sorted(listed.union(text))


def _tight_fit(model: Model, lam: float, tol: float) -> Fit | None:
    """A small fit taken well past `tol`: scikit-learn asks that weighted and repeated rows agree to 1e-7."""
    problem = model.declaration.problem
    lams = np.array([checks.number(lam, "lam")])
    tol = checks.number(tol, "tol", 0, 1, strict=True)
    solver = choose(problem)
    if len(problem.loss) * problem.size > MAX_TIGHT_ENTRIES or solver.name != "fast" or not problem.convex:
        return None
    solution = solve(problem, solver, lams, Settings(min(tol, TIGHT_TOL)))
    return Fit.of(model.declaration, solution, solver.name, tol) if solution.kkt[0] <= tol else None


def with_offset(eta: Array, loss: Loss, offset: Any) -> Array:
    return eta if offset is None else eta + loss.read_offset(offset, len(eta))
