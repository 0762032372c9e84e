"""What each kind of result shows: as text, in a notebook and as a data frame."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.problem.declaration import Declaration
from riata.problem.predictor import LinearPredictor
from riata.problem.regression import Regression
from riata.results.objective import as_text
from riata.results.report import Report, Table, left_out

BACKENDS = ("pandas", "polars", "pyarrow")
MAX_ROWS = 30  # shown of a fit
MAX_LAMS = 12  # shown of a path
MAX_OUTPUTS = 10  # classes or tasks shown
MAX_ZERO_COLUMNS = 5_000  # a path with more coefficients leaves those that are always zero out of its frame


def as_frame(table: Table, declaration: Declaration, backend: str | None) -> Any:
    """A frame of the kind asked for, else the kind that X was, else the first kind that is installed."""
    import narwhals as nw

    backend = backend or declaration.columns.backend or next(filter(find_spec, BACKENDS), None)
    if backend is None:
        raise ImportError("to_frame needs a data frame library: install pandas or polars")
    library: Any = checks.choice(backend, "backend", BACKENDS)
    return nw.from_dict(table, backend=library).to_native()


def fit_frame(fit: Any, backend: str | None) -> Any:
    return as_frame(_coefficients(fit, fit.names, fit.coef), fit.declaration, backend)


def fit_report(fit: Any) -> Report:
    """A family with other things to list than coefficients gives its Fit a method `summary_table`."""
    declaration = fit.declaration
    place = f"lam = {fit.lam:.6g}"
    if fit.bound is not None:
        place += f", the multiplier of the bound {fit.bound:g}"
    above = [*_heading(declaration), f"{place}; objective {fit.objective:.6g}; solver {fit.solver}"]
    if hasattr(fit, "summary_table"):
        whole = fit.summary_table()
        table = {heading: values[:MAX_ROWS] for heading, values in whole.items()}
        hidden = max(map(len, whole.values())) - MAX_ROWS
        return Report(above, table, [*left_out(hidden), repr(fit.certificate)])

    support = fit.support
    problem = declaration.problem
    above.append(f"{len(support):,} of {len(fit.coef):,} columns selected")
    sizes = np.linalg.norm(fit.coef.reshape(len(fit.coef), -1)[support], axis=1)
    if isinstance(declaration, Regression):
        sizes *= _spreads(declaration)[support]
        above[-1] += ", in order of |coef| times the column's standard deviation" * (len(support) > 1)
    shown = support[np.argsort(-sizes, kind="stable")[:MAX_ROWS]]
    names = [declaration.columns.name(j) for j in shown]
    values = fit.coef[shown]
    if problem.intercept:
        names = ["(intercept)", *names]
        values = np.concatenate([[fit.intercept], values])
    table = dict(list(_coefficients(fit, names, values).items())[: 1 + MAX_OUTPUTS])
    below = left_out(len(support) - MAX_ROWS, "smaller")
    if hasattr(fit, "thresholds"):
        below.append("thresholds: " + ", ".join(f"{each:.6g}" for each in fit.thresholds))
    if problem.width > MAX_OUTPUTS:
        below.append(f"The first {MAX_OUTPUTS} of {problem.width} outputs are shown.")
    return Report(above, table, [*below, repr(fit.certificate)])


def _spreads(declaration: Regression) -> Array:
    """Each column's standard deviation. A constant column, which stands for an intercept, has its size."""
    return np.where(declaration.deviation > 0, declaration.deviation, abs(declaration.mean))


def _coefficients(fit: Any, names: list[str], coef: Array) -> Table:
    headings = [f"coef{suffix}" for suffix in _suffixes(fit.declaration)]
    return {"name": names} | dict(zip(headings, coef.reshape(-1, len(headings)).T, strict=True))


def _suffixes(declaration: Declaration) -> list[str]:
    """What tells the classes or tasks apart in a heading."""
    loss = declaration.loss
    return [f"[{name}]" for name in loss.output_names] if loss.outputs else [""]


def _heading(declaration: Declaration) -> list[str]:
    return [as_text(declaration), *declaration.loss.notes(), *declaration.notes()]


def path_frame(path: Any, backend: str | None) -> Any:
    """A row a lam. A regression's coefficients follow, each under its own name."""
    table = _path_table(path)
    declaration = path.declaration
    if isinstance(declaration, Regression | LinearPredictor):
        coefs = path.sparse_coefs
        outputs = _suffixes(declaration)
        intercepts = path.intercepts.reshape(len(path), -1).T
        table |= {f"intercept{output}": each for output, each in zip(outputs, intercepts, strict=True)}
        kept = np.arange(coefs.shape[1]) if coefs.shape[1] <= MAX_ZERO_COLUMNS else np.unique(coefs.indices)
        for entry, values in zip(kept.tolist(), coefs[:, kept].T.toarray(), strict=True):
            column, output = divmod(entry, len(outputs))
            name = declaration.columns.name(column) + outputs[output]
            while name in table:  # a column may itself be called "lam"
                name += "_"
            table[name] = values
    return as_frame(table, declaration, backend)


def path_report(path: Any) -> Report:
    table = _path_table(replace(path, solutions=path.solutions.take(_spread(len(path)))))
    return Report([*_heading(path.declaration), repr(path)], table, _thinned(len(path)))


def _path_table(path: Any) -> dict[str, Any]:
    selected = path.declaration.selected(path.solutions)[1].sum(axis=1)
    explained = path.deviance_explained
    return {"lam": path.lams, "selected": selected, "deviance_explained": explained, "kkt": path.kkt}


def cv_frame(cv: Any, backend: str | None) -> Any:
    return as_frame(_cv_table(cv, np.arange(len(cv.lams))), cv.path.declaration, backend)


def cv_report(cv: Any) -> Report:
    chosen = {"min": cv.lams == cv.lam_min, "1se": cv.lams == cv.lam_1se}
    shown = np.union1d(_spread(len(cv.lams)), np.flatnonzero(chosen["min"] | chosen["1se"]))
    rules = [", ".join(rule for rule, mask in chosen.items() if mask[i]) for i in shown]
    table = _cv_table(cv, shown) | {"rule": rules}
    below = _thinned(len(cv.lams))
    if 0 < cv.lam_min == cv.lams.min() < cv.lams.max() and not (cv.path.stopped or cv.open_ended):
        below.append("The best score is at the least lam tried: a smaller min_ratio or lams may do better.")
    return Report([*_heading(cv.path.declaration), repr(cv)], table, below)


def _cv_table(cv: Any, index: Array) -> dict[str, Any]:
    selected = cv.path.declaration.selected(cv.path.solutions.take(index))[1].sum(axis=1)
    return {"lam": cv.lams[index], "mean": cv.mean[index], "se": cv.se[index], "selected": selected}


def _spread(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, MAX_LAMS)).round().astype(int)


def _thinned(count: int) -> list[str]:
    return [f"Some of {count:,} lams are shown; to_frame() has them all."] if count > MAX_LAMS else []
