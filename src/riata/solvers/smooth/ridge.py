"""Ridge paths by one factorisation.

With more penalised columns than rows, every solution lies in the row space of X, so N new columns that
have the same inner products between rows stand in for them. For least squares, one eigendecomposition of
the Gram matrix then gives every lam. A single large fit is first tried without either.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.certificate.separable import largest, violations
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.penalties.elastic_net import SquaredL2
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.conjugate import conjugate_fit
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.path import MAX_BATCHED, working_set_path
from riata.solvers.smooth.working_set import WorkingSet

MAX_FACTORED = 4_000  # the lesser of the rows and the columns
MIN_PRODUCTS = 40  # with the Hessian: with no time for so many, conjugate gradients are not tried
WIDE = 1.5  # penalised columns for each row, beyond which the row space is the smaller problem
MIN_LAMS = 5  # for fewer, Cholesky factors are cheaper than eigenvectors


def is_ridge(problem: Problem, lams: Array) -> bool:
    """Whether the penalty is lam * sum_j f_j |B_j|^2 / 2 over the rows B_j, at a size to factor."""
    blocks = problem.blocks
    n, p = problem.design.shape
    if blocks.l1.rate.any() or blocks.has_folded or blocks.has_groups or blocks.bounded.any():
        return False
    rates = blocks.l2.rate.reshape(p, -1)
    if blocks.l1.fixed.any() or blocks.l2.fixed.any() or (rates != rates[:, :1]).any() or not rates.any():
        return False
    wide = np.count_nonzero(rates[:, 0]) > WIDE * n and len(problem.free) < n
    return n <= MAX_FACTORED if wide else _suits_eigenvectors(problem, lams)


def _suits_eigenvectors(problem: Problem, lams: Array) -> bool:
    return problem.loss.quadratic and len(lams) >= MIN_LAMS and problem.design.shape[1] <= MAX_FACTORED


def ridge_path(problem: Problem, lams: Array, settings: Settings) -> Solutions:
    coefs, intercepts = _by_conjugate_gradients(problem, lams, settings) or _by_factorisation(
        problem, lams, settings
    )
    return _certified(problem, Solutions(lams, coefs, intercepts, np.empty(len(lams))), settings)


def _by_conjugate_gradients(problem: Problem, lams: Array, settings: Settings) -> tuple[Array, Array] | None:
    """One lam, if conjugate gradients solve it in a fraction of the time of a factorisation."""
    n, p = problem.design.shape
    is_one_fit = len(lams) == 1 and lams[0] > 0 and not settings.max_iter
    is_strongly_convex = problem.loss.convex and not problem.loss.symmetric and not len(problem.free)
    if not (is_one_fit and is_strongly_convex):
        return None
    # Roughly, in nanoseconds.
    factoring = n**3 / 5 + (0 if problem.design.sparse else n**2 * p / 40)
    product = 1e5 + problem.width * (50 * (n + p) if problem.design.sparse else n * p / 2)
    budget = int(factoring / product / 2)
    if budget < MIN_PRODUCTS:
        return None
    with np.errstate(all="ignore"):
        found = conjugate_fit(problem, float(lams[0]), max(settings.tol * 1e-3, 1e-13), budget)
    if found is None:
        return None
    settings.advance(1)
    return found.coef[None], found.intercept[None]


def _by_factorisation(problem: Problem, lams: Array, settings: Settings) -> tuple[Array, Array]:
    rates = problem.blocks.l2.rate[:: problem.width]
    reduced = problem
    lift = None
    if np.count_nonzero(rates) > WIDE * problem.design.shape[0]:
        reduced, lift = _in_row_space(problem, rates)
    if _suits_eigenvectors(reduced, lams):
        coefs, intercepts = _least_squares_path(reduced, lams)
        settings.advance(len(lams))
    else:
        solved = working_set_path(reduced, lams, replace(settings, start=None, tol=settings.tol / 2))
        coefs = sp.csr_array(solved.coefs).toarray()
        intercepts = solved.intercepts
    return coefs if lift is None else lift(coefs), intercepts


def _certified(problem: Problem, solutions: Solutions, settings: Settings) -> Solutions:
    """The solutions with their residuals. Columns of very unequal scale lose digits, so misses are redone."""
    lams = solutions.lams
    batch = max(1, MAX_BATCHED // (max(problem.design.shape) * problem.width))
    for first in range(0, len(lams), batch):
        rows = slice(first, first + batch)
        coefs = solutions.coefs[rows]
        eta = problem.eta(coefs, solutions.intercepts[rows])
        gradients, intercept_gradients = problem.apply_transpose(problem.loss.gradient(eta))
        errors = violations(problem, lams[rows], coefs, gradients)
        solutions.kkt[rows] = largest(problem, errors, intercept_gradients)
    for i in np.flatnonzero(solutions.kkt > settings.tol).tolist():
        again = working_set_path(
            problem, lams[i : i + 1], Settings(settings.tol, settings.max_iter, solutions.point(i))
        )
        solutions.coefs[i] = again.point(0).coef
        solutions.intercepts[i] = again.intercepts[0]
        solutions.kkt[i] = again.kkt[0]
    return solutions


def _least_squares_path(problem: Problem, lams: Array) -> tuple[Array, Array]:
    """b = -(G + lam F)^-1 g for the penalised columns, once the free ones are projected out of G."""
    null = problem.null
    p = problem.design.shape[1]
    width = problem.width
    work = WorkingSet(Coordinates(problem), np.arange(problem.size))
    gram = work.gram(problem.loss.curvature(null.eta).diagonal.reshape(-1, width)[:, 0])
    ones = work.store.ones
    rates = np.concatenate([np.zeros(ones), problem.blocks.l2.rate[::width]])
    scale = 1 / np.where(rates > 0, np.sqrt(rates), np.concatenate([np.ones(ones), problem.norms]))
    gram *= np.outer(scale, scale)
    gradient = np.concatenate([np.zeros((ones, width)), null.gradient.reshape(p, width)]) * scale[:, None]
    free = np.flatnonzero(rates == 0)
    penalised = np.flatnonzero(rates)
    inverse = np.linalg.pinv(gram[np.ix_(free, free)], rcond=1e-13, hermitian=True)
    # The penalised columns regressed on the free ones, and the eigenvectors of the Schur complement.
    regression = inverse @ gram[np.ix_(free, penalised)]
    values, vectors = np.linalg.eigh(
        gram[np.ix_(penalised, penalised)] - gram[np.ix_(penalised, free)] @ regression
    )
    descent = (regression.T @ gradient[free] - gradient[penalised]).T @ vectors
    descent *= values > 1e-15 * values[-1]  # a smaller eigenvalue is rounding
    along = descent / np.maximum(values + lams[:, None, None], 1e-300)

    change = np.empty((len(lams), width, len(rates)))
    change[..., penalised] = (along.reshape(-1, len(penalised)) @ vectors.T).reshape(along.shape)
    change[..., free] = -change[..., penalised] @ regression.T - gradient[free].T @ inverse
    change *= scale
    coefs = null.coef + change[..., ones:].swapaxes(1, 2).reshape(len(lams), -1)
    return coefs, null.intercept + change[..., :ones].sum(axis=2).reshape(len(lams), *problem.loss.outputs)


def _in_row_space(problem: Problem, rates: Array) -> tuple[Problem, Callable[[Array], Array]]:
    """The same problem on the free columns and Z, where Z Z' = X F^-1 X'; and the way back."""
    design = problem.design
    free = problem.free
    width = problem.width
    n, p = design.shape
    root = np.sqrt(problem.loss.row_weights)
    inverse = np.divide(1, rates, out=np.zeros(p), where=rates > 0)
    if design.sparse:
        stored, shift = design.sparse_columns(np.arange(p))
        cross = stored @ (inverse * shift) - inverse @ shift**2 / 2
        kernel = (stored @ sp.diags_array(inverse) @ stored.T).toarray() - cross - cross[:, None]
    else:
        kernel = np.zeros((n, n))
        for part in np.array_split(np.arange(p), 1 + p // max(n, 1_000_000 // n)):
            block = design.columns(part) * np.sqrt(inverse[part])
            kernel += block @ block.T
    values, vectors = np.linalg.eigh(kernel * np.outer(root, root))
    kept = values > 1e-14 * values[-1]
    lengths = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    columns = np.concatenate([design.columns(free), vectors * lengths / root[:, None]], axis=1)
    factors = np.repeat(np.arange(columns.shape[1]) >= len(free), width).astype(float)
    norms = np.concatenate([problem.norms[free], lengths])
    reduced = Problem(
        Dense(np.ascontiguousarray(columns)),
        problem.loss,
        (SquaredL2(factors),),
        problem.intercept,
        norms,
        Columns(len(norms)),
    )

    def lift(coefs: Array) -> Array:
        by_output = coefs.reshape(len(coefs), -1, width).swapaxes(1, 2).reshape(-1, len(norms))
        lifted = design.rmatmul((by_output[:, len(free) :] / lengths) @ vectors.T * root) * inverse
        lifted[:, free] = by_output[:, : len(free)]
        return lifted.reshape(len(coefs), width, p).swapaxes(1, 2).reshape(len(coefs), -1)

    return reduced, lift
