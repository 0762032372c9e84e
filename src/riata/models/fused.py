"""Regression whose neighbouring coefficients are fused."""

from typing import Any

from riata._common import checks
from riata.model import Model
from riata.penalties.elastic_net import L1
from riata.penalties.fused import Fused


def fused_lasso(
    X: Any, y: Any, edges: Any = None, sparsity: float = 0, *, edge_weights: Any = None, **options: Any
) -> Model:
    """loss + lam sum_e c_e |b_i - b_j| + sparsity * lam sum |b_j|.

    Args:
        X: The design.
        y: A response, meaning least squares, or any `Loss`.
        edges: As for `Fused`; by default the chain of columns, which never joins a factor to another column.
        sparsity: The weight of the l1 term, as a multiple of lam.
        edge_weights: The c_e >= 0, one per edge.
        **options: Passed to `Model`.
    """
    fused = Fused(edges, edge_weights)
    return Model(X, y, fused + sparsity * L1() if checks.number(sparsity, "sparsity") else fused, **options)
