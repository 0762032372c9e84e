"""A loss of b0 + sum_j f_j(x_j), with a penalty on the norms of the functions f_j."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._common.pickling import refuse_without_rows
from riata.data.base import Design
from riata.data.bases import Basis, kernel_basis, spline_basis
from riata.data.columns import BasisColumns, Columns
from riata.data.components import Components, has_level, variable_entries
from riata.data.kernels import Kernel
from riata.data.mutation_guard import checked_once
from riata.penalties.base import Penalty
from riata.penalties.components import DataNorms, FittedNorms, KernelGroups, KernelNorms, TwoNorms
from riata.penalties.elastic_net import Ridge
from riata.penalties.group import GroupNorms
from riata.penalties.grouping import flat_index
from riata.penalties.term import Term
from riata.problem import Point, Problem
from riata.problem.declaration import Declaration
from riata.problem.predictor import Predictor
from riata.problem.regression import Regression, new_rows
from riata.problem.solutions import Solutions

MAX_EXACT_ROWS = 3_000  # above this a kernel's basis has low rank
DEFAULT_RANK = 40  # of such a basis


@dataclass(frozen=True)
class Splines:
    """The bases of SpAM."""

    kind: str
    df: int

    def basis(self, values: Array, shares: Array, penalized: bool) -> Basis:
        return spline_basis(values, shares, self.kind, self.df)

    def notes(self) -> list[str]:
        kind = "polynomial" if self.kind == "polynomial" else f"{self.kind} spline"
        return [f"Each f_j is a centred {kind} with {self.df} degrees of freedom, linear beyond the data."]


@dataclass(frozen=True)
class Kernels:
    """The bases of COSSO and, given the `smoothness` that weighs the kernel norms, of both penalties."""

    kernel: Kernel | str
    sigma: float
    rank: int | None
    smoothness: float | None = None

    def basis(self, values: Array, shares: Array, penalized: bool) -> Basis:
        if not penalized:  # with no penalty a kernel would interpolate
            return spline_basis(values, shares, "polynomial", 1)
        return kernel_basis(values, shares, self.kernel, self.sigma, self.rank)

    def notes(self) -> list[str]:
        names = {"sobolev": "Sobolev kernel, linear beyond the data", "gaussian": "Gaussian kernel"}
        name = names[self.kernel] if isinstance(self.kernel, str) else "given kernel"
        notes = [f"Each f_j is centred, in the space of the {name}."]
        if self.rank is not None:
            notes.append(f"The kernel has a low-rank basis, of rank at most {self.rank} for each variable.")
        return notes


class SumOfComponents(Declaration):
    """What needs only the bases: a model and its predictor share it."""

    components: Components
    variables: Columns  # the caller's
    names: list[str]  # of the variables
    scales: Array  # the data norm of each basis function

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        design, offset = new_rows(self.variables, self.loss, X, offset, unseen)
        return self._sum(solutions, design) + (0.0 if offset is None else offset)

    def _sum(self, solutions: Solutions, X: Design) -> Array:
        """b0 + sum_j f_j(x_j) for each solution. Only the components in use are evaluated."""
        count = len(solutions)
        width = self.problem.width
        coefs, intercepts = self.to_caller(solutions)
        coefs = sp.csc_array(coefs)
        total = np.zeros((X.shape[0], count * width))
        level = np.array(intercepts.ravel())
        used = np.flatnonzero(self.sizes(solutions).sum(axis=0))
        for variable, (rows, x) in zip(used.tolist(), variable_entries(X, self.variables, used), strict=True):
            start, stop = width * self.components.starts[variable : variable + 2]
            block = coefs[:, start:stop].toarray().reshape(count, -1, width).transpose(1, 0, 2)
            block = block.reshape(len(block), -1)
            if len(x) == len(total):
                values = self.components.values(variable, x, block)
                total[rows] += values * has_level(X, self.variables, variable)
            else:  # the other rows hold 0
                values = self.components.values(variable, np.append(x, 0.0), block)
                total[rows] += values[:-1] - values[-1]
                level += values[-1]
        total += level
        return total.reshape(-1, count, *self.loss.outputs).swapaxes(0, 1)

    def selected(self, solutions: Solutions) -> tuple[list[str], Array]:
        return self.names, self.sizes(solutions).toarray() > 0

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        return self.names.__getitem__, self.sizes(solutions), "root mean square of the component"

    def sizes(self, solutions: Solutions) -> Sparse:
        """||f_j||_N, with a row for each solution."""
        owners = np.repeat(self.columns.source, self.problem.width)
        squares = np.repeat(self.scales**2, self.problem.width)
        gather = sp.csr_array(
            (squares, owners, np.arange(len(owners) + 1)), shape=(len(owners), len(self.names))
        )
        return (sp.csr_array(solutions.coefs).power(2) @ gather).sqrt()


class Additive(SumOfComponents):
    """The coefficients, the caller's and the problem's alike, are those of `components`.

    A basis is orthonormal in the norm that is penalised, so SpAM and COSSO are group lassos. With both
    penalties it is orthonormal on the data. `standardize` has no effect: no basis depends on a column's unit.
    """

    def __init__(self, X: Any, loss: Any, family: Splines | Kernels, **options: Any) -> None:
        for key in ("bounds", "constraints"):
            if options.get(key) is not None:
                raise ValueError(
                    f"{key} cannot be used in an additive model: a variable has no one coefficient"
                )
        self.inputs = Regression(X, loss, Ridge(), **options)
        self.variables = self.inputs.columns
        self.loss = self.inputs.loss
        self.penalty: Penalty = DataNorms()
        if isinstance(family, Kernels):
            if family.rank is None and np.count_nonzero(self.loss.weights) > MAX_EXACT_ROWS:
                family = replace(family, rank=DEFAULT_RANK)
            if family.smoothness is None:
                self.penalty = KernelNorms()
            else:
                self.penalty = DataNorms() + family.smoothness * KernelNorms()
        self.family = family
        count = self.variables.n_variables
        self.names = [self.variables.variable_name(variable) for variable in range(count)]
        self.penalized = np.bincount(self.variables.source, self.inputs.penalized, count) > 0
        self._declare()

    def _count_selected(self, point: Point) -> int:
        """Each basis function counts, since it is with those that a fit comes to interpolate."""
        return int(np.count_nonzero(point.coef)) // self.problem.width

    def _declare(self) -> None:
        """Fit the bases to the rows of positive weight, and build the problem on them."""
        X = self.training_rows()
        loss = self.inputs.problem.loss
        family = self.family
        self.components = Components.fitted(
            X, self.variables, loss.row_weights, lambda j, x, w: family.basis(x, w, self.penalized[j])
        )
        self.scales = np.ones(self.components.starts[-1])  # the data norm of each basis function
        if isinstance(family, Kernels) and family.smoothness is None:
            self.scales = 1 / np.concatenate([basis.roughness for basis in self.components.bases])
            bases = [basis.scaled(1 / basis.roughness) for basis in self.components.bases]
            self.components = replace(self.components, bases=bases)
        design = self.components.design(X)
        widths = np.diff(self.components.starts)
        levels = {j: range(width) for j, width in enumerate(widths)} | dict(self.variables.levels or {})
        self.columns = BasisColumns(design.shape[1], self.names, levels, self.variables.backend)
        self.shape = (design.shape[1], *loss.outputs)
        # A component's functions share one norm, the largest: in a group they cannot be rescaled apart.
        norms = np.repeat(np.maximum.reduceat(self.scales, self.components.starts[:-1]), widths)
        terms = (self._term(design, loss),) if self.penalized.any() else ()
        self.problem = Problem(design, loss, terms, self.inputs.intercept, norms, self.columns)

    def _term(self, design: Any, loss: Any) -> Term:
        width = self.inputs.problem.width
        family = self.family
        penalized_columns = np.flatnonzero(self.penalized[self.columns.source])
        members = flat_index(penalized_columns, width)
        names = np.array(self.names)[self.penalized].tolist()
        starts = width * np.cumsum([0, *np.diff(self.components.starts)[self.penalized]])
        ones = np.ones(len(names))
        if isinstance(family, Splines):
            return FittedNorms(members, starts, ones, design, loss.row_weights, width, names=names)
        if family.smoothness is None:
            return KernelGroups(members, starts, ones, np.repeat(self.scales, width), names=names)
        if family.smoothness == 0:
            return GroupNorms(members, starts, ones, names=names)
        roughness = np.concatenate([basis.roughness for basis in self.components.bases])[penalized_columns]
        return TwoNorms(members, starts, np.repeat(family.smoothness * roughness, width), names)

    def all_rows(self) -> Design:
        return self.inputs.X

    def training_rows(self) -> Design:
        """The caller's X, on the rows of positive weight."""
        weights = self.loss.weights
        return self.inputs.X if weights.all() else self.inputs.X.take(np.flatnonzero(weights))

    @checked_once()
    def reweighted(self, multiples: Array) -> Self:
        other = copy.copy(self)
        other.inputs = self.inputs.reweighted(multiples)
        other.loss = other.inputs.loss
        other.variables = other.inputs.columns
        other._declare()
        return other

    def to_caller(self, solutions: Solutions) -> tuple[Array | Sparse, Array]:
        intercepts = solutions.intercepts
        centred = intercepts - intercepts.mean(axis=-1, keepdims=True) if self.loss.symmetric else intercepts
        return solutions.coefs, centred

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        no_columns = np.zeros(self.inputs.shape)
        return Point(lam, coef.ravel(), self.inputs.from_caller(no_columns, intercept, lam).intercept)

    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        offset = 0.0 if self.loss.offset is None else self.loss.offset[rows]
        return self._sum(solutions, self.inputs.X.take(rows)) + offset

    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        from riata.problem.formulation import in_callers_units

        return in_callers_units(self.problem, self.problem.design, np.ones(self.columns.count), lam, bound)

    def predictor(self, objective: str, solutions: Solutions, saved: Any) -> tuple[Any, Any]:
        return AdditivePredictor(self, objective), saved

    def notes(self) -> list[str]:
        return self.family.notes()

    def min_ratio(self) -> float:
        """A kernel norm smooths as well as selects, and more data can support a much smaller lam."""
        if isinstance(self.family, Splines) or self.family.smoothness == 0:
            return super().min_ratio()
        if len(self.problem.loss) <= len(self.names):
            return 1e-2
        return float(np.clip(0.4 / self.components.max_values, 1e-5, 1e-3))


class AdditivePredictor(SumOfComponents, Predictor):
    """The bases. A spline's hold its knots, and a kernel's its own points."""

    def __init__(self, declaration: Additive, objective: str) -> None:
        super().__init__(declaration, objective)
        self.components = declaration.components
        self.scales = declaration.scales
        self.variables = declaration.variables
        self.names = declaration.names

    def all_rows(self) -> Design:
        refuse_without_rows()

    def training_rows(self) -> None:
        return None
