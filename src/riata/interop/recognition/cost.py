"""Models whose fast path is slower than an interior-point method."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from riata._common.arrays import Array, Sparse
from riata.certificate.exact_step import has_exact_prox
from riata.problem import Problem
from riata.problem.custom_loss import least_squares, root_mean_square
from riata.problem.reading.linear import Unrecognised
from riata.problem.signals.base import SignalProblem
from riata.solvers.base import Solver
from riata.solvers.proximal.solver import ProximalSolver
from riata.solvers.smooth.fused.solver import FusedSolver

MIN_COLUMNS = 100  # with fewer, a dense factorisation is cheap too
MAX_DENSITY = 0.25  # of a matrix that may be banded
MAX_BAND = 1 / 6  # of the rows and columns, reordered; a random sparse matrix has about 1 / 2
MIN_ENTRIES = 1.5  # for each row or column; with fewer, most columns meet no other
MAX_DENSE_COLUMNS = 5  # which are set aside, as an intercept is
MIN_WORK = 2e6  # multiplications to factorise X, below which a cone solver hardly feels it


def check_not_banded(X: Array | Sparse) -> None:
    """Raise Unrecognised for a banded X, such as a blur or stacked differences.

    An interior-point method factorises it in linear time, however nearly dependent its columns are. The fast
    solvers iterate on it, or work in a dense Gram matrix. Orthogonal columns give them no trouble.
    """
    n, p = X.shape
    if p < MIN_COLUMNS or (np.count_nonzero(X) if isinstance(X, np.ndarray) else X.nnz) > MAX_DENSITY * n * p:
        return
    pattern = sp.csc_array(X != 0)
    dense = np.diff(pattern.indptr) > n / 2
    if dense.sum() > MAX_DENSE_COLUMNS:
        return
    pattern = pattern[:, ~dense]
    if pattern.nnz < MIN_ENTRIES * max(n, p):
        return
    graph = sp.block_array([[None, pattern], [pattern.T, None]], format="csr")
    place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    rows, columns = graph.nonzero()
    if abs(place[rows] - place[columns]).max() <= MAX_BAND * (n + p):
        raise Unrecognised("its matrix is banded, so a sparse factorisation is quicker than the fast path")


def check_general_solver_gains(problem: Problem) -> None:
    """Raise Unrecognised if the penalty has no exact prox and X is light.

    The general solvers compile the penalty just as cvxpy would, and gain only by keeping X out of that.
    """
    if isinstance(problem, SignalProblem) or not problem.coupled:
        return
    if (problem.design.n_entries * problem.width) ** 2 / max(problem.design.shape) >= MIN_WORK:
        return
    if root := root_mean_square(problem):
        problem = least_squares(problem, root.target)
    if problem.loss.smooth and not has_exact_prox(problem) and FusedSolver().refuses(problem):
        raise Unrecognised("its penalty needs a general solver, which gains nothing on so light a matrix")


def check_not_sparse_program(problem: Problem, solver: Solver) -> None:
    """Raise Unrecognised if X is little more than a diagonal.

    The fast solvers gain by keeping X out of a factorisation, and here there is nothing to gain. A separable
    penalty or a prox still does best under a smooth loss, and a signal has exact solvers of its own.
    """
    design = problem.design
    if isinstance(problem, SignalProblem) or not design.sparse or design.shape[1] < MIN_COLUMNS:
        return
    if problem.loss.smooth and (not problem.coupled or isinstance(solver, ProximalSolver)):
        return
    if design.n_entries < MIN_ENTRIES * max(design.shape):
        raise Unrecognised("it is a sparse cone program, which cvxpy's solvers do sooner")
