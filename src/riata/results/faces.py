"""The face of a penalty at a solution: the directions in which it can move, and the curvature there."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from riata._common.arrays import Array, Sparse
from riata._numerics.cones import faces
from riata.certificate.exact_step import has_exact_prox
from riata.certificate.proximal import active_face
from riata.certificate.step import written_in_cvxpy
from riata.penalties.blocks import Blocks
from riata.penalties.components import TwoNorms
from riata.penalties.fused import TotalVariation
from riata.penalties.generalized import GeneralizedL1
from riata.problem import Point, Problem
from riata.problem.conic import LossForm, compiled
from riata.results.cone_faces import cone_face


class Face(NamedTuple):
    moving: Array  # the flat coefficients that no kink or bound holds
    basis: Sparse  # their directions of movement, as columns
    hessian: Sparse  # the penalty's Hessian in those directions


def has_faces(problem: Problem) -> bool:
    if _is_built_in(problem) or has_exact_prox(problem):
        return True
    return problem.loss.smooth and has_cone_faces(problem, "none")


def has_cone_faces(problem: Problem, loss: LossForm) -> bool:
    return written_in_cvxpy(problem) and faces.has_faces(compiled(problem, loss).form(0.0).cones)


def _is_built_in(problem: Problem) -> bool:
    return all(isinstance(term, TotalVariation | GeneralizedL1 | TwoNorms) for term in problem.coupled)


def face_at(problem: Problem, point: Point) -> Face:
    """SCAD and MCP count as flat: their selected coefficients are as free as the lasso's."""
    if _is_built_in(problem):
        return _built_in_face(problem, point)
    basis, hessian = (active_face if has_exact_prox(problem) else cone_face)(problem, point)
    moving = np.unique(basis.indices)
    return Face(moving, basis[moving], hessian)


def _built_in_face(problem: Problem, point: Point) -> Face:
    blocks = problem.blocks
    coef = point.coef
    lam = point.lam
    held = ((coef == 0) & (blocks.threshold(coef, lam) > 0)) | (coef <= blocks.lower) | (coef >= blocks.upper)
    held[blocks.members] |= ((blocks.group_norms(coef) == 0) & (blocks.group.at(lam) > 0))[blocks.group_of]
    hessian = _block_hessian(blocks, coef, lam)
    flat = []
    for term in problem.coupled:
        if isinstance(term, TwoNorms):
            zero, own = term.face(coef, term.strength.at(lam))
            held = held | zero
            hessian = hessian + own
        elif term.strength.at(lam):
            flat.append(term)
    basis = _directions(flat, coef, held)
    moving = np.unique(basis.indices)
    return Face(moving, basis[moving], basis.T @ hessian @ basis)


def _directions(terms: list[Any], coef: Array, held: Array) -> Sparse:
    """Coefficients that are tied move as one, and the rows of D b that vanish stay at zero."""
    size = len(coef)
    basis = sp.eye_array(size, format="csc")
    pairs = np.concatenate([np.zeros((0, 2), np.intp), *(term.ties() for term in terms)])
    pairs = pairs[coef[pairs[:, 0]] == coef[pairs[:, 1]]]
    if len(pairs):
        graph = sp.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size))
        piece = connected_components(graph, directed=False)[1]
        basis = sp.csc_array((np.ones(size), (np.arange(size), piece)))
    basis = basis[:, held @ basis == 0]
    for operator in (term.operator for term in terms if isinstance(term, GeneralizedL1)):
        vanishing = abs(operator @ coef) <= 1e-9 * abs(coef).max() * abs(operator).sum(axis=1)
        if vanishing.any() and basis.shape[1]:
            basis = sp.csc_array(basis @ null_space((operator[vanishing] @ basis).toarray()))
    return basis


def _block_hessian(blocks: Blocks, coef: Array, lam: float) -> Sparse:
    """diag(l2), plus (w / |b_g|) (I - u u') for each non-zero group, with u = b_g / |b_g|."""
    lengths = blocks.group_norms(coef)
    lengths[lengths == 0] = np.inf
    rates = (blocks.group.at(lam) / lengths)[blocks.group_of]
    diagonal = blocks.l2.at(lam)
    diagonal[blocks.members] += rates
    radial = np.sqrt(rates) * coef[blocks.members] / lengths[blocks.group_of]
    radial = sp.csr_array((radial, blocks.members, blocks.starts), (len(lengths), len(coef)), copy=True)
    radial.eliminate_zeros()
    return sp.diags_array(diagonal) - radial.T @ radial
