"""A fitted estimator as a part of a saved file: its parameters, and the models that it combines."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from riata.interop.estimators.base import NotSaved
from riata.interop.estimators.classifier import SparseClassifier
from riata.interop.estimators.cox import SparseCox
from riata.interop.estimators.regressor import SparseRegressor
from riata.results.saved.document import Field, StoredVector, describe_vector
from riata.results.saved.labels import (
    describe_classes,
    describe_label,
    describe_labels,
    load_classes,
    load_label,
)
from riata.results.saved.model import SavedModel, describe_model

TASKS: dict[str, Any] = {
    "regression": SparseRegressor,
    "classification": SparseClassifier,
    "survival": SparseCox,
}
SCHEMES = ("binary", "multinomial", "ordinal", "ovr", "ovo")


def describe_estimator(estimator: Any) -> dict[str, Any]:
    task = next(task for task, kind in TASKS.items() if isinstance(estimator, kind))
    parameters = {
        name: _describe_parameter(name, getattr(estimator, name, None)) for name in _parameters(task)
    }
    described = {
        "task": task,
        "parameters": parameters,
        "kkt": estimator.kkt_,
        "scale": describe_vector(estimator._scale * np.atleast_2d(estimator.coef_).any(axis=0)),
        "models": [describe_model(fit) for fit in estimator._fits],
    }
    if task == "classification":
        described |= {"scheme": estimator._scheme, "classes": describe_classes(estimator.classes_)}
    if task == "regression":
        described["y_is_column"] = estimator._row_shape == (1,)
    return described


def _parameters(task: str) -> list[str]:
    return list(TASKS[task]().get_params(deep=False))


def _describe_parameter(name: str, value: Any) -> dict[str, Any]:
    """Plain values are kept. Of an object, or of folds that list the rows, only the type's name is."""
    with suppress(ValueError):
        if isinstance(value, Mapping):
            return {"keys": describe_labels(value), "values": describe_labels(value.values())}
        if not np.iterable(value) or isinstance(value, str):
            return {"value": describe_label(value)}
        if name != "cv":
            return {"values": describe_labels(value)}
    return {
        "not_saved": value.kind
        if isinstance(value, NotSaved)
        else getattr(value, "__name__", type(value).__name__)
    }


def _load_parameter(field: Field) -> Any:
    if "not_saved" in field.value:
        return NotSaved(field["not_saved"].text())
    if "value" in field.value:
        return load_label(field["value"])
    values = [load_label(each) for each in field["values"].entries()]
    if "keys" not in field.value:
        return values
    return dict(zip(map(load_label, field["keys"].entries(len(values))), values, strict=True))


def load_estimator(field: Field) -> Any:
    task = field["task"].choice(TASKS)
    given = field["parameters"]
    estimator = TASKS[task](
        **{name: _load_parameter(given[name]) for name in _parameters(task) if name in given.value}
    )
    count = 1
    if task == "classification":
        estimator._scheme = field["scheme"].choice(SCHEMES)
        estimator.classes_ = load_classes(field["classes"], 2 if estimator._scheme == "binary" else None)
        classes = len(estimator.classes_)
        count = {"ovr": classes, "ovo": classes * (classes - 1) // 2}.get(estimator._scheme, 1)
    described = field["models"].entries(count)
    for model in described:
        model["kind"].choice(["linear"])
    models = [SavedModel(model) for model in described]
    first = models[0]
    if any(model._function.shape != first._function.shape for model in models):
        field["models"].refuse("alike in shape")
    columns = first._function.columns
    scale = StoredVector(field["scale"], columns.count)
    estimator.kkt_ = field["kkt"].number()
    estimator.lam_ = first.lam if count == 1 else np.array([model.lam for model in models])
    estimator._loss = first._response
    estimator._needs_offset = first._response.needs_offset
    if task == "classification":
        _set_classifier(estimator, models, field)
    else:
        if task == "regression":
            estimator._row_shape = (1,) if field["y_is_column"].flag() else first._response.outputs
            estimator.intercept_ = first.intercept
        else:
            estimator.baseline_hazard_ = first.baseline_hazard()
            estimator._average = -float(first._constant)
        estimator.fit_ = first
        estimator.coef_ = first.coef.T
    estimator.columns_ = columns
    estimator._scale = scale.dense()
    estimator.n_features_in_ = columns.n_given
    if columns.labels is not None and all(isinstance(label, str) for label in columns.labels):
        estimator.feature_names_in_ = np.array(columns.labels, dtype=object)
    return estimator


def _set_classifier(estimator: Any, models: list[SavedModel], field: Field) -> None:
    response = models[0]._response
    scheme = estimator._scheme
    each_class = (len(estimator.classes_),)
    is_reordered = response.classes is not None and np.array_equal(
        np.sort(response.classes), estimator.classes_
    )
    if response.outputs != (each_class if scheme == "multinomial" else ()) or (
        scheme == "ordinal" and (response.thresholds is None or not is_reordered)
    ):
        field["models"].refuse(f"such as the scheme {scheme} has")
    if scheme in ("ovr", "ovo"):  # an offset has a column for each class
        estimator._loss = replace(response, outputs=each_class)
    estimator.fits_ = models
    estimator.coef_ = np.vstack([model.coef.T for model in models])
    estimator.intercept_ = np.hstack([model.intercept for model in models])
