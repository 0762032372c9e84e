"""The functions of a row that a saved regression adds to its constant: linear, additive or of a kernel."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.data import bases
from riata.data.base import Design
from riata.data.columns import BasisColumns, Columns
from riata.data.components import Levels, curve, has_level, variable_values
from riata.data.kernels import CentredPolynomial, Kernel, Polynomial, Radial, Sigmoid, expansion, kernel_rows
from riata.problem.new_rows import ordered_product
from riata.results.saved.columns import UsedColumns, describe_columns, load_columns
from riata.results.saved.document import MAX_ENTRIES, Field, StoredVector, describe_vector

MAX_DEGREE = 100  # of a polynomial kernel
MAX_KNOTS = 3_000  # of a spline, whose functions take the square of this in memory
OWN_KERNEL = (
    "a kernel given as a function cannot be saved, as the file holds no code: use one of the named kernels"
)


class SavedFunction(ABC):
    """A function of the caller's columns.

    Attributes:
        shape: That of the model's `coef`.
    """

    shape: tuple[int, ...]

    def __init__(self, model: Field, outputs: tuple[int, ...]) -> None:
        self.columns, self.medians = load_columns(model["columns"])
        self.outputs = outputs
        self.width = outputs[0] if outputs else 1

    def _read_coefficients(self, model: Field, count: int) -> None:
        self.shape = (count, *self.outputs)
        self.coefficients = StoredVector(model["coefficients"], count * self.width)

    @cached_property
    def used(self) -> UsedColumns:
        return UsedColumns.of(self.columns, self.medians, self._used_columns())

    def __call__(self, X: Any, unseen: str) -> Array:
        n, design = self.used.read(X, unseen)
        return np.zeros((n, *self.outputs)) if design is None else self._at(design)

    @abstractmethod
    def _used_columns(self) -> Array:
        """The coded columns that affect the result."""

    @abstractmethod
    def _at(self, design: Design) -> Array:
        """The values at rows that hold the `used` columns."""

    @abstractmethod
    def names(self) -> list[str]:
        """The name of each row of the coefficients."""


def describe_linear(columns: Columns, coef: Array) -> dict[str, Any]:
    used = np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
    return {"kind": "linear", "columns": describe_columns(columns, used)}


class LinearFunction(SavedFunction):
    """x'b."""

    def __init__(self, model: Field, outputs: tuple[int, ...]) -> None:
        super().__init__(model, outputs)
        self._read_coefficients(model, self.columns.count)

    def _used_columns(self) -> Array:
        return self.coefficients.index[self.coefficients.values != 0] // self.width

    @cached_property
    def _used_coef(self) -> Array:
        return self.coefficients.dense().reshape(self.shape)[self.used.coded]

    def _at(self, design: Design) -> Array:
        return ordered_product(design, self._used_coef)

    def names(self) -> list[str]:
        return self.columns.names


class PrecomputedFunction(LinearFunction):
    """k'c, where a row k holds the kernel against each training row."""

    def names(self) -> list[str]:
        return _row_names(self.shape[0])


def describe_additive(predictor: Any, coef: Array, support: Array) -> dict[str, Any]:
    """Each component in use, as weights on plain splines or kernels: its orthonormal basis is not needed."""
    starts = predictor.components.starts
    components = []
    for variable in support.tolist():
        basis = predictor.components.bases[variable]
        coefs = np.ascontiguousarray(coef.reshape(len(coef), -1)[starts[variable] : starts[variable + 1]])
        if isinstance(basis, Levels):
            described = {"type": "levels"}
            weights = basis.heights[:, None] * coefs
        elif not basis.transform.any():  # of a constant column
            continue
        else:
            described = _describe_basis(basis.raw, len(basis.transform))
            weights = basis.transform @ coefs
        centre = basis.centre @ coefs
        components.append(
            {
                "variable": variable,
                "basis": described,
                "weights": weights.ravel().tolist(),
                "centre": centre.tolist(),
            }
        )
    used = np.flatnonzero(np.isin(predictor.variables.source, support))
    columns = describe_columns(predictor.variables, used)
    return {
        "kind": "additive",
        "columns": columns,
        "sizes": np.diff(starts).tolist(),
        "components": components,
    }


def _describe_basis(raw: Any, count: int) -> dict[str, Any]:
    if isinstance(raw, bases.Extrapolated):
        span = [float(raw.unit.low), float(raw.unit.high)]
        degree = {"degree": count - len(raw.knots) + 1} if raw.kind == "b_spline" else {}
        return {"type": raw.kind, "range": span, "knots": raw.knots.tolist(), **degree}
    if not isinstance(raw.kernel, bases.GaussianKernel):
        raise ValueError(OWN_KERNEL)
    return {"type": "gaussian", "width": float(raw.kernel.width), "knots": raw.landmarks.tolist()}


def _load_basis(field: Field) -> tuple[Any, int]:
    """The functions of one number, and how many there are."""
    kind = field["type"].choice(("natural_spline", "b_spline", "sobolev", "gaussian"))
    knots = field["knots"].numbers(minimum=1)
    if kind == "gaussian":
        return bases.Sections(bases.GaussianKernel(field["width"].number(positive=True)), knots), len(knots)
    unit = bases.UnitInterval(*field["range"].increasing(2))
    if kind == "sobolev":
        return bases.sobolev_sections(unit, knots), len(knots)
    if not 2 <= len(knots) <= MAX_KNOTS:
        field["knots"].refuse(f"a list of 2 to {MAX_KNOTS}")
    if kind == "natural_spline":
        return bases.natural_splines(unit, knots), len(knots)
    degree = field["degree"].integer(1, MAX_DEGREE)
    return bases.b_splines(unit, knots, degree), len(knots) + degree - 1


class AdditiveFunction(SavedFunction):
    """sum_j f_j(x_j)."""

    def __init__(self, model: Field, outputs: tuple[int, ...]) -> None:
        super().__init__(model, outputs)
        levels = self.columns.levels or {}
        self.sizes = []
        for variable, size in enumerate(model["sizes"].entries(self.columns.n_variables)):
            limits = (len(levels[variable]),) * 2 if variable in levels else (1, MAX_ENTRIES)
            self.sizes.append(size.integer(*limits))
        self._read_coefficients(model, sum(self.sizes))
        self.components = {}
        variable = -1
        for each in model["components"].entries():
            variable = each["variable"].integer(variable + 1, len(self.sizes) - 1)
            if variable in levels:
                each["basis"]["type"].choice(["levels"])
            raw, count = (None, len(levels[variable])) if variable in levels else _load_basis(each["basis"])
            weights = each["weights"].matrix(count, self.width)
            self.components[variable] = (raw, weights, each["centre"].numbers(self.width))

    def _used_columns(self) -> Array:
        return np.searchsorted(self.columns.source, list(self.components))

    def _at(self, design: Design) -> Array:
        part = self.used.part
        places = part.source[np.searchsorted(self.used.coded, self._used_columns())].tolist()
        total = np.zeros((design.shape[0], self.width))
        for place, (raw, weights, centre) in zip(places, self.components.values(), strict=True):
            x = variable_values(design, part, place)
            values = weights[x.astype(np.intp)] - centre if raw is None else curve(raw, x, weights, centre)
            total += values * has_level(design, part, place)
        return total.reshape(-1, *self.outputs)

    def names(self) -> list[str]:
        variables = [self.columns.variable_name(variable) for variable in range(len(self.sizes))]
        levels = {j: range(size) for j, size in enumerate(self.sizes)} | dict(self.columns.levels or {})
        return BasisColumns(self.shape[0], variables, levels).names


def describe_kernel_machine(predictor: Any, coef: Array) -> dict[str, Any]:
    columns = predictor.variables
    if predictor.kernel is None:
        return describe_linear(columns, coef) | {"kind": "precomputed_kernel"}
    points = predictor.points(np.flatnonzero(coef))
    if sp.issparse(points):
        points = points.sorted_indices()
        stored = {
            "starts": points.indptr.tolist(),
            "index": points.indices.tolist(),
            "values": points.data.tolist(),
        }
    else:
        stored = {"starts": None, "index": None, "values": points.ravel().tolist()}
    return {
        "kind": "kernel",
        "columns": describe_columns(columns, np.arange(columns.count)),
        "kernel": _describe_kernel(predictor.kernel),
        "centre": None if predictor.centre is None else predictor.centre.tolist(),
        "scale": None if (predictor.scale == 1).all() else predictor.scale.tolist(),
        "points": stored,
    }


def _describe_kernel(kernel: Kernel) -> dict[str, Any]:
    if isinstance(kernel, Radial):
        return {"type": "gaussian" if kernel.gaussian else "laplacian", "sigma": kernel.sigma}
    if isinstance(kernel, Sigmoid):
        return {"type": "sigmoid", "c": kernel.c, "gamma": kernel.gamma}
    if isinstance(kernel, Polynomial):
        return {"type": "polynomial", "c": kernel.c, "gamma": kernel.gamma, "degree": kernel.degree}
    if not isinstance(kernel, CentredPolynomial):
        raise ValueError(f"{OWN_KERNEL}, or kernel='precomputed'")
    own = {
        "type": "centred_polynomial",
        "origin": describe_vector(np.array(kernel.origin)),
        "variance": kernel.variance,
    }
    return _describe_kernel(kernel.plain) | own


def _load_kernel(field: Field, count: int) -> Kernel:
    kind = field["type"].choice(("gaussian", "laplacian", "sigmoid", "polynomial", "centred_polynomial"))
    if kind in ("gaussian", "laplacian"):
        return Radial(field["sigma"].number(positive=True), kind == "gaussian")
    c = field["c"].number()
    gamma = field["gamma"].number(positive=True)
    if kind == "sigmoid":
        return Sigmoid(c, gamma)
    plain = Polynomial(field["degree"].integer(1, MAX_DEGREE), c, gamma)
    if kind == "polynomial":
        return plain
    variance = field["variance"].number()
    return CentredPolynomial(plain, tuple(StoredVector(field["origin"], count).dense().tolist()), variance)


class KernelFunction(SavedFunction):
    """sum_i c_i K((x - centre) / scale, point_i), with a point for each c_i that is not zero."""

    def __init__(self, model: Field, outputs: tuple[int, ...]) -> None:
        super().__init__(model, outputs)
        if outputs:
            model["response"]["outputs"].refuse("null for a kernel")
        count = self.columns.count
        self._read_coefficients(model, model["coefficients"]["size"].integer(1, MAX_ENTRIES))
        self.weights = self.coefficients.values[self.coefficients.values != 0]
        self.centre = None if model["centre"].is_null else model["centre"].numbers(count)
        self.scale = np.broadcast_to(1.0, count) if model["scale"].is_null else model["scale"].numbers(count)
        if not model["scale"].is_null and (self.scale <= 0).any():
            model["scale"].refuse("positive")
        self.points = _load_points(model["points"], len(self.weights), count)
        self.kernel = _load_kernel(model["kernel"], count)

    def _used_columns(self) -> Array:
        return np.arange(self.columns.count)

    def _at(self, design: Design) -> Array:
        rows = kernel_rows(design.matrix(), self.centre, self.scale)
        return expansion(self.kernel, rows, self.points, self.weights[None])[0]

    def names(self) -> list[str]:
        return _row_names(self.shape[0])


def _load_points(field: Field, rows: int, count: int) -> Any:
    if field["starts"].is_null:
        return field["values"].matrix(rows, count)
    values = field["values"].numbers()
    starts = [entry.integer(0, len(values)) for entry in field["starts"].entries(rows + 1)]
    index = field["index"].numbers(len(values))
    if not ((index >= 0) & (index < count) & (index == np.floor(index))).all():
        field["index"].refuse(f"whole numbers from 0 to {count - 1}")
    if starts != sorted(starts) or (starts[0], starts[-1]) != (0, len(values)):
        field["starts"].refuse(f"in order, from 0 to {len(values)}")
    return sp.csr_array((values, index.astype(np.intp), starts), shape=(rows, count))


def _row_names(count: int) -> list[str]:
    return [f"row {i}" for i in range(count)]
