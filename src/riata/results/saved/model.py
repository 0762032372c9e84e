"""One fit as a part of the file, and what is loaded from that."""

from functools import cached_property
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, frozen
from riata.data.alignment import check_aligned
from riata.data.mutation_guard import checked_once
from riata.results.fit import has_parameter
from riata.results.hazards import BaselineHazard, Hazards
from riata.results.saved import functions
from riata.results.saved.document import DamagedFileError, Field, describe_vector, write_document
from riata.results.saved.labels import describe_label, describe_time_scale, load_label, load_time_scale
from riata.results.saved.response import PARAMETERS, describe_response, load_response
from riata.results.saved.signals import SignalFunction, describe_signal
from riata.results.saving import saved_predictor

KINDS: dict[str, Any] = {
    "linear": functions.LinearFunction,
    "additive": functions.AdditiveFunction,
    "kernel": functions.KernelFunction,
    "precomputed_kernel": functions.PrecomputedFunction,
    "signal": SignalFunction,
}


@checked_once()
def describe_model(fit: Any) -> dict[str, Any]:
    """A `Fit`, with its rows or from a pickle; or a `SavedModel`."""
    if isinstance(fit, SavedModel):
        return fit._description
    predictor: Any
    predictor, saved = saved_predictor(fit.declaration, fit.solution, [{}])
    constant = saved.intercepts[0]
    if hasattr(predictor, "series"):
        described = describe_signal(predictor, saved)
    elif hasattr(predictor, "components"):
        described = functions.describe_additive(predictor, fit.coef, fit.support)
    elif hasattr(predictor, "kernel"):
        described = functions.describe_kernel_machine(predictor, fit.coef)
    else:
        described = functions.describe_linear(predictor.columns, fit.coef)
        constant = predictor.predicting(saved)[1][0]
    try:
        summary = fit.summary()
    except RuntimeError:  # X has been changed since the fit, which still predicts
        summary = f"{predictor.objective}\nlam = {fit.lam:.6g}"
    described |= {
        "lam": fit.lam,
        "summary": summary,
        "response": describe_response(fit.loss if has_parameter(predictor.loss) else predictor.loss),
        "coefficients": describe_vector(fit.coef),
        "intercept": np.ravel(fit.intercept).tolist(),
        "constant": np.ravel(constant).tolist(),
        "baseline": _describe_hazards(fit._hazards) if hasattr(type(fit), "_hazards") else None,
    }
    try:
        SavedModel(Field(described, "model"))
    except DamagedFileError as error:  # better said now than when the file is needed
        raise ValueError(f"this fit cannot be saved: {error}") from None
    return described


def _describe_hazards(hazards: Hazards) -> dict[str, Any]:
    strata = [
        {"label": describe_label(label), "times": times.tolist(), "log_cumulative_hazard": logs.tolist()}
        for label, (times, logs) in hazards.steps.items()
    ]
    return {"scale": describe_time_scale(hazards.time_scale), "strata": strata}


def _load_hazards(field: Field) -> Hazards:
    steps = {}
    for stratum in field["strata"].entries(minimum=1):
        times = stratum["times"].increasing()
        steps[load_label(stratum["label"])] = times, stratum["log_cumulative_hazard"].numbers(len(times))
    return Hazards(steps, load_time_scale(field["scale"]))


class SavedModel:
    """A model that `load` has read. It predicts as the fit did, from just the columns that it uses.

    Attributes:
        coef: The coefficients, as in the fit.
        intercept: A float, or an array of K.
        names: The name of each row of `coef`.
        lam: The strength of the penalty.
        classes: The labels, for a classifier. Likewise `thresholds`, `theta`, `zero_probability` and `power`
            are there if the loss has them.

    Examples:
        >>> ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1]).fit(1.0).save("model.json")
        >>> model = ri.load("model.json")
        >>> model.names, model.coef.round(6), model.needs
        (['x0', 'x1'], array([2., 0.]), [0])
    """

    def __init__(self, model: Field) -> None:
        self._description = model.value
        self._response = response = load_response(model["response"])
        self._function = KINDS[model["kind"].choice(KINDS)](model, response.outputs)
        self._summary = model["summary"].text()
        self._baseline = None if model["baseline"].is_null else _load_hazards(model["baseline"])
        count = response.outputs[0] if response.outputs else 1
        self._constant = model["constant"].numbers(count).reshape(response.outputs)
        intercept = model["intercept"].numbers(count)
        self.intercept = intercept if response.outputs else float(intercept[0])
        self.lam = model["lam"].number()
        if response.classes is not None:
            self.classes = response.classes
        if response.thresholds is not None:
            self.thresholds = response.thresholds
        parameters = model["response"]["parameters"]
        vars(self).update(
            {name: parameters[name].number() for name in PARAMETERS if name in parameters.value}
        )

    @cached_property
    def coef(self) -> Array:
        """The coefficients, as in the fit."""
        return frozen(self._function.coefficients.dense().reshape(self._function.shape))

    @cached_property
    def names(self) -> list[str]:
        """The name of each row of `coef`."""
        return self._function.names()

    @property
    def needs(self) -> list[Any]:
        """The columns that `predict` reads: their names, or their positions if X was an array."""
        if isinstance(self._function, SignalFunction):
            return []
        used = self._function.used
        return used.positions.tolist() if used.whole.labels is None else list(used.part.labels)

    def predict(
        self, X: Any = None, offset: Any = None, kind: str = "mean", *, unseen: str = "error", by: Any = None
    ) -> Array:
        """Predict the rows of X.

        Args:
            X: A frame with at least the columns in `needs`, or an array as wide as that of training. For a
                signal, the new values of x; or None for its fitted values.
            offset: That of the new rows, if the model was fitted with one.
            kind: The "mean" response, the linear predictor ("link") or the "class".
            unseen: A factor's level that training did not have is an "error", or has "zero" effect.
            by: For a signal that was fitted with `by`, the label of each new value, or one for all.
        """
        checks.choice(kind, "kind", ("mean", "link", "class"))
        checks.choice(unseen, "unseen", ("error", "zero"))
        check_aligned({"X": checks.row_index(X), "offset": checks.row_index(offset)})
        response = self._response
        if offset is None and response.needs_offset:
            raise ValueError("offset is needed: the model was fitted with one")
        if isinstance(self._function, SignalFunction):
            if offset is not None and not response.needs_offset:
                raise ValueError("this signal takes no offset: it was fitted without one")
            values = self.coef if X is None else self._function(X, by)
        elif X is None or by is not None:
            raise ValueError("X is needed, and by is not taken: this model is not a signal")
        else:
            values = self._function(X, unseen)
        eta = values + self._constant
        if offset is not None:
            eta = eta + response.read_offset(offset, len(eta))
        if kind == "link":
            return eta
        return response.mean(eta) if kind == "mean" else response.classify(eta)

    def survival(
        self, X: Any, times: Any, strata: Any = None, offset: Any = None, *, unseen: str = "error"
    ) -> Array:
        """For a Cox model, the chance that each row of X outlives each time: rows by times.

        Args:
            X: New rows.
            times: Numbers, durations or dates, like those that the model was fitted on.
            strata: The stratum of each row, or one for all, if the model has strata.
            offset: As for `predict`.
            unseen: As for `predict`.
        """
        return self._hazards.survival(self.predict(X, offset, "link", unseen=unseen), times, strata)

    def baseline_hazard(self) -> BaselineHazard | dict[Any, BaselineHazard]:
        """For a Cox model, the cumulative hazard of the average training row; by stratum, if any."""
        return self._hazards.baseline()

    def summary(self) -> str:
        """The fit's summary, as it was when saved."""
        return self._summary

    def save(self, path: Any) -> None:
        """Write the model to a file again.

        Args:
            path: The file's name.
        """
        write_document(path, {"model": self._description})

    @property
    def _hazards(self) -> Hazards:
        if self._baseline is None:
            raise ValueError("only a Cox model has a baseline hazard and survival curves")
        return self._baseline

    def __repr__(self) -> str:
        return f"SavedModel({self._description['kind']}, lam={self.lam:.6g})"
