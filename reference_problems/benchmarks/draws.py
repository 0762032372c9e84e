"""The rule that draws a set of workloads from a seed: each job once on simulated data and once on real data.

Solvers are tuned on the set of seed 1. That of seed 2 is run only to publish its figures.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from . import real, simulation
from .task import Task

N_FOLDS = 10
SINGLE_LAM = (0.02, 0.3)  # the range of a single fit's lam, over lam_max
SVM_COST = (0.1, 10.0)  # the range of C


class Job(NamedTuple):
    call: str  # path, fit, cv or estimator
    name: str  # a key of MODELS
    shape: str  # small, wide, square, tall or sparse


MODELS = {  # the loss and the penalty
    "lasso": ("gaussian", "l1"),
    "logistic": ("binomial", "l1"),
    "group": ("gaussian", "group"),
    "grouplogistic": ("binomial", "group"),
    "poisson": ("poisson", "l1"),
    "multinomial": ("multinomial", "l1"),
    "cox": ("cox", "l1"),
    "mcp": ("gaussian", "mcp"),
    "svm": ("hinge", "l2"),
}
JOBS = [
    *(Job("path", "lasso", shape) for shape in ("small", "wide", "square", "tall", "sparse")),
    *(Job("path", "logistic", shape) for shape in ("small", "wide", "tall", "sparse")),
    Job("path", "group", "wide"),
    Job("path", "group", "tall"),
    Job("path", "grouplogistic", "small"),
    Job("path", "poisson", "tall"),
    Job("path", "multinomial", "tall"),
    Job("path", "cox", "wide"),
    Job("path", "mcp", "wide"),
    Job("fit", "lasso", "wide"),
    Job("fit", "logistic", "tall"),
    Job("fit", "svm", "sparse"),
    Job("cv", "lasso", "wide"),
    Job("cv", "lasso", "tall"),
    Job("cv", "logistic", "small"),
    Job("estimator", "lasso", "square"),
    Job("estimator", "logistic", "wide"),
]


def draw(seed: int, number: int, is_real: bool) -> Task:
    """The task of one of the jobs."""
    job = JOBS[number]
    rng = np.random.default_rng([seed, number, is_real])
    model, penalty = MODELS[job.name]
    if is_real:
        task = real.task(model, penalty, job.shape, rng)
    else:
        task = simulation.task(model, penalty, job.shape, seed + number, rng)
    n, p = task.X.shape
    task = replace(task, call=job.call, title=f"{job.name} {job.call}: {task.title}, {n:,} x {p:,}")
    if model == "hinge":
        return replace(task, lams=np.array([1 / (n * simulation.log_uniform(*SVM_COST, rng))]))
    task = task.with_grid(0.05 if job.name in ("cox", "mcp") else None)
    if job.call == "cv":
        return replace(task, folds=rng.permutation(n) % N_FOLDS)
    if job.call != "path":
        return replace(task, lams=np.array([task.lam_max * simulation.log_uniform(*SINGLE_LAM, rng)]))
    return task


def drawn(seed: int) -> dict[str, partial]:
    """What makes each workload of a set, by its name."""
    return {
        f"{seed}-{'real' if is_real else 'simulated'}-{'-'.join(job)}": partial(draw, seed, number, is_real)
        for is_real in (False, True)
        for number, job in enumerate(JOBS)
    }
