"""The relaxed lasso: select at lam, then refit the selected columns at a smaller lam."""

from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.grouping import flat_index
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.selection.refitting import finite_path
from riata.solvers.base import Settings


def relaxed(
    problem: Problem, lasso: Solutions, relaxations: Array, settings: Settings
) -> tuple[Solutions, tuple[Array, Array], str | None]:
    """The finite refits of a lasso path; the relaxation and the lam of each; and why any are missing."""
    coefs = sp.csr_array(lasso.coefs)

    def support(i: int) -> list[int]:
        return np.union1d(coefs[[i]].nonzero()[1] // problem.width, problem.free).tolist()

    parts = []
    found = []
    cause = None
    for columns, run in groupby(range(len(lasso)), support):
        fits = lasso.take(np.array(list(run)))
        negated, place = np.unique(-np.outer(fits.lams, relaxations).ravel(), return_inverse=True)
        try:
            refits = _refit(problem, np.array(columns, np.intp), fits, -negated, settings)
            cause = cause or refits.stopped
        except UnboundedError as error:
            refits = fits.take(place[:0])
            cause = str(error)
        found.append(place < len(refits))
        parts.append(refits.take(place[found[-1]]))
    solved = np.concatenate(found)
    if not solved.any():
        raise UnboundedError(cause)
    lam, relaxation = np.divmod(np.flatnonzero(solved), len(relaxations))
    return reduce(Solutions.followed_by, parts), (relaxation, lam), cause


def _refit(problem: Problem, columns: Array, lasso: Solutions, lams: Array, settings: Settings) -> Solutions:
    """For a run of fits that select the same `columns`: the lasso on those, at decreasing `lams`."""
    if not len(columns):
        return lasso.take(np.zeros(len(lams), np.intp))
    flat = flat_index(columns, problem.width)
    narrow = replace(
        problem,
        design=Dense(np.ascontiguousarray(problem.design.columns(columns))),
        terms=(WeightedL1(problem.blocks.l1.rate[flat]),),
        norms=problem.norms[columns],
        columns=Columns(len(columns), [problem.columns.name(j) for j in columns.tolist()]),
    )
    start = lasso.point(0)
    settings = replace(settings, start=replace(start, coef=start.coef[flat]), may_stop=True)
    solutions = finite_path(narrow, lams, "auto", settings)
    coefs = sp.csr_array(solutions.coefs)
    wide = sp.csr_array((coefs.data, flat[coefs.indices], coefs.indptr), (len(solutions), problem.size))
    return replace(solutions, coefs=wide)
