"""The face of any penalty written in cvxpy, from the active face of its cone program.

In units where the loss has curvature 1, a proximal step has the derivative G = (I + P)^-1 along the face,
where P is the penalty's Hessian, and 0 across it. A linear system on the active face gives products with G.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.cones.faces import face
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import solve
from riata._numerics.cones.scaling import rebalanced
from riata._numerics.cones.system import FaceSystem
from riata.problem import Point, Problem
from riata.problem.conic import compiled
from riata.problem.norm_sum import NormDuals, norm_sum_of

DAMPING = 1e-14  # multipliers and auxiliary variables need not be unique
NO_SLACK = 1e-10  # a constraint with less slack binds, even if its multiplier is 0
NO_MOVE = 1e-9  # a response, or a difference of two, that is rounding
MIN_EIGENVALUE = 1e-7  # of G: a direction with less is held, and one as near to 1 is flat
FIRST_PROBES = 32  # in the search for a face of few dimensions
MAX_DIMENSION = 5_000  # of a face
BATCH = 256  # targets solved at once

Derivative = Callable[[Array], Array]  # G times each column


def cone_face(problem: Problem, point: Point) -> tuple[Sparse, Sparse]:
    """For a smooth loss: the directions of the face as columns, and the penalty's Hessian in them."""
    conic = compiled(problem, "none")
    derivative = (_of_norms if isinstance(point.witness, NormDuals) else _of_program)(problem, point)
    basis = _spanning(derivative, _pieces(derivative, conic.steps))
    values, vectors = np.linalg.eigh(_within(derivative, basis))
    moves = values > MIN_EIGENVALUE
    curvatures = 1 / np.maximum(values, NO_MOVE) - 1
    curvatures[curvatures < MIN_EIGENVALUE] = 0.0
    if curvatures[moves].any():  # the basis stays sparse, and what is held is merely stiff
        hessian = (vectors * curvatures) @ vectors.T
    else:
        basis = basis if moves.all() else basis @ vectors[:, moves]
        hessian = np.zeros((basis.shape[1], basis.shape[1]))
    return sp.csc_array(sp.diags_array(conic.steps) @ basis), sp.csr_array(conic.units.cost * hessian)


def followed(problem: Problem, point: Point, probes: Array) -> float:
    """For any loss written in cvxpy: the sum, over unit changes of the offset, of what the fit undoes."""
    conic = compiled(problem, "exact")
    form, scaling = rebalanced(conic.form(point.lam))
    system = _system_at_solution(conic.form(point.lam), point)
    eta = np.arange(len(form.q))[conic.program.place("eta")[0]]
    link = conic.program.rows_of(conic.link)  # equalities, so the first rows of any face
    slopes = form.A[link][:, eta].diagonal() * scaling.variables[eta]
    total = 0.0
    for batch in np.array_split(probes, 1 + probes.shape[1] // BATCH, axis=1):
        targets = np.zeros((system.matrix.shape[0], batch.shape[1]))
        targets[len(form.q) + link] = slopes[:, None] * batch
        total += np.sum(batch * (batch - system.solve_many(targets)[eta] / scaling.variables[eta, None]))
    return float(total)


def _system_at_solution(form: Form, point: Point) -> FaceSystem:
    """In the units of `rebalanced(form)`."""
    near = point.witness
    fits = isinstance(near, Answer) and (len(near.z), len(near.x)) == form.A.shape
    answer = solve(form, near=near if fits else None)
    if answer.verdict:
        raise ValueError(f"the model has no solution at lam={point.lam:g}, and so no degrees of freedom")
    form, scaling = rebalanced(form)
    cones = form.cones
    sizes = np.append(np.ones(cones.zero + cones.nonneg, np.intp), cones.soc).astype(np.intp)
    heads = np.cumsum(sizes) - sizes
    at_apex = answer.s[heads] <= NO_SLACK
    answer = scaling.apply(answer)
    v = answer.z - answer.s
    v[np.flatnonzero(np.repeat(at_apex, sizes))] = 0.0
    v[heads[at_apex]] = 1.0
    return FaceSystem(form, face(cones, v), DAMPING)


def _of_program(problem: Problem, point: Point) -> Derivative:
    conic = compiled(problem, "none")
    curvature = conic.units.cost / conic.steps**2
    costs = {"coef": (sp.diags_array(curvature), problem.gradient(point)[0] - curvature * point.coef)}
    if concave := [term.majorant(point.coef, point.lam) for term in problem.terms if not term.convex]:
        costs["size"] = (sp.coo_array((problem.size, problem.size)), np.sum(concave, axis=0))
    form = conic.form(point.lam, **costs)
    place = conic.program.place("coef")[0]
    return _derivative(_system_at_solution(form, point), place, rebalanced(form)[1].variables[place])


def _of_norms(problem: Problem, point: Point) -> Derivative:
    """A norm at zero stays there, and any other has the Hessian (w / ||d||) (I - d d' / ||d||^2)."""
    norms = norm_sum_of(problem)
    assert norms is not None
    weights = norms.at(point.lam)[0]
    image = norms.image(point.coef / compiled(problem, "none").steps)
    lengths = norms.lengths(image)
    group_of = norms.group_of
    held = ((lengths <= NO_SLACK) & (weights > 0))[group_of]
    lengths[(lengths <= NO_SLACK) | (np.bincount(group_of) == 1)] = np.inf
    roots = sp.diags_array(np.sqrt(weights / lengths)[group_of]) @ norms.operator
    radial = sp.csr_array((image / lengths[group_of], (group_of, np.arange(len(image)))))
    across = roots - radial.T @ (radial @ roots)
    hessian = sp.csc_array(sp.eye_array(problem.size) + across.T @ across)
    form = Form(hessian, np.zeros(problem.size), norms.operator.tocsc(), 0 * image, None)
    system = FaceSystem(form, (sp.eye_array(len(image), format="csr"), held.astype(float)), DAMPING)
    return _derivative(system, slice(0, problem.size), np.ones(problem.size))


def _derivative(system: FaceSystem, place: slice, magnified: Array) -> Derivative:
    def times(columns: Array) -> Array:
        targets = np.zeros((system.matrix.shape[0], columns.shape[1]))
        targets[place] = columns / magnified[:, None]
        return system.solve_many(targets)[place] / magnified[:, None]

    return times


def _pieces(derivative: Derivative, steps: Array) -> Sparse:
    """A unit column for each set of coefficients that move as one, up to their signs, under random pushes."""
    moves = derivative(np.random.default_rng(0).standard_normal((len(steps), 2)))
    moving = np.flatnonzero(abs(moves).max(axis=1) > NO_MOVE)
    sizes = abs(moves[moving]) * steps[moving, None]
    order = np.argsort(sizes[:, 0])
    sizes = sizes[order]
    moving = moving[order]
    starts = (abs(np.diff(sizes, axis=0, prepend=-np.inf)) > NO_MOVE * sizes).any(axis=1)
    piece = np.cumsum(starts) - 1
    entries = np.copysign(1 / steps[moving], moves[moving, 0])
    entries /= np.sqrt(np.bincount(piece, entries**2))[piece]
    return sp.csc_array((entries, (moving, piece)), shape=(len(steps), int(starts.sum())))


def _spanning(derivative: Derivative, pieces: Sparse) -> Sparse:
    """Fewer orthonormal columns, if the responses to a few pushes already depend on one another."""
    rng = np.random.default_rng(0)
    count = FIRST_PROBES
    while 8 * count <= pieces.shape[1] and count <= BATCH:
        moves = pieces.T @ derivative(rng.standard_normal((pieces.shape[0], count)))
        left, singular, _ = np.linalg.svd(moves, full_matrices=False)
        if singular[-1] <= MIN_EIGENVALUE:
            return sp.csc_array(pieces @ left[:, singular > MIN_EIGENVALUE])
        count *= 2
    if pieces.shape[1] > MAX_DIMENSION:
        raise ValueError(
            f"this model's degrees of freedom need a matrix of order {pieces.shape[1]:,}, and the limit is "
            f"{MAX_DIMENSION:,}: choose lam by cv()"
        )
    return pieces


def _within(derivative: Derivative, basis: Sparse) -> Array:
    """B'GB."""
    count = basis.shape[1]
    batches = (basis[:, first : first + BATCH].toarray() for first in range(0, count, BATCH))
    within = np.hstack([np.zeros((count, 0)), *(basis.T @ derivative(batch) for batch in batches)])
    return (within + within.T) / 2
