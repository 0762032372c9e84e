"""Solving with Clarabel or SCS."""

from dataclasses import replace

import numpy as np

from riata.arrays import Array
from riata.certificate import residual
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver


class Conic(Solver):
    def __init__(self, name: str) -> None:
        self.name = name

    def refuses(self, problem: Problem) -> str | None:
        return None

    def lam_max(self, problem: Problem) -> float | None:
        return problem.blocks.lam_max(problem.null.coef, problem.null.gradient)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        from riata.reference.formulation import in_callers_units

        program = in_callers_units(problem, problem.design, np.ones(len(problem.norms)), 0.0, None)
        options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
        points = []
        for lam in lams:
            program.param_dict["lam"].value = lam
            program.solve(
                solver=self.name.upper(), **(options if self.name == "clarabel" else {"eps": 1e-10})
            )
            values = program.var_dict
            intercept = values["intercept"].value if problem.intercept else np.zeros(problem.loss.outputs)
            point = Point(lam, values["coef"].value.ravel(), np.asarray(intercept))
            tiny = abs(point.coef) * problem.flat_norms * problem.null.stiffness < 1e-7 * problem.null.unit
            points.append(replace(point, coef=np.where(tiny, 0.0, point.coef)))
            settings.advance(1)
        return Solutions.of(points, [residual(problem, point) for point in points])
