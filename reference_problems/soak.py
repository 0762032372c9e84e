"""Fit many random models, across every loss, penalty, design and option, and group the failures by kind.

    python -m reference_problems.soak --count 10000

Model number i is the same on every run. A certified fit is judged again without the certificate: against the
objective that plain cvxpy reaches, or, if the model has no cvxpy form, by probing for a way downhill.
"""

import argparse
import multiprocessing
import re
import sys
import time
import traceback
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from tqdm import tqdm

import riata as ri
from riata.testing import Example, Recipe
from riata.testing.solvers import objective_scale
from riata.testing.strategies import choices

CERTIFIED, REFUSED, UNCERTIFIED = "certified", "no finite solution", "not certified"
LEAVING_FREE = ("l1-factors", "fused-graph", "scad", "mcp")  # penalties that are flat in some direction
GROWING = ("gaussian", "multitask", "gamma", "huber", "quantile", "custom")  # losses that are in none
SLACK = 1e-5  # the excess in the objective, over its scale, that counts as wrong


def draw(number: int, fields: dict[str, Any]) -> Recipe:
    rng = np.random.default_rng(number)
    recipe = Recipe(**{name: values[rng.integers(len(values))] for name, values in fields.items()})
    plain = rng.random() < 0.3  # most options rule out a fast path, so keep a share without any
    return replace(recipe, option=fields["option"][0]) if plain else recipe


def outcome(recipe: Recipe) -> tuple[str, str]:
    """The kind of outcome, and a detail."""
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", ri.ConvergenceWarning)
    try:
        model = recipe.build()
        fits = [model.fit(model.lam)]
        if fits[0].solver == "fast" and recipe.seed % 2:  # the same lam, at the end of a path
            fits += list(model.path(model.lam * np.geomspace(8, 1, 5), progress=False))
        for fit in fits:
            if not fit.certificate.ok:
                kind = f"{UNCERTIFIED}: {fit.solver}, {fit.certificate.status}"
                return kind, f"kkt {fit.certificate.kkt:.1e} at lam {fit.lam:.3g}"
        for fit in fits[:1] + fits[1:][-1:]:
            if fault := wrong(model, fit):
                return f"wrong yet certified: {fit.solver}", fault
    except ri.UnboundedError as error:
        return REFUSED if may_be_unbounded(recipe) else "refused, though it has a solution", str(error)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if "riata" in Path(f.filename).parts]
        place = f" in {Path(frames[-1].filename).name}:{frames[-1].name}" if frames else ""
        return f"{type(error).__name__}{place}: " + re.sub(r"[\d.]*\d", "#", str(error))[:70], ""
    return CERTIFIED, ""


def may_be_unbounded(recipe: Recipe) -> bool:
    """False if the penalty grows in every direction, or the loss does."""
    leaves_free = recipe.penalty in LEAVING_FREE or recipe.option == "unpenalized"
    return leaves_free and recipe.loss not in GROWING


def wrong(model: Example, fit: ri.Fit) -> str | None:
    if not (np.isfinite(fit.coef).all() and np.isfinite(fit.objective)):
        return "it is not finite"
    try:
        problem = model.problem(model.lam)
    except ValueError:
        return way_downhill(model, fit)
    with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
        problem.solve(cp.CLARABEL, tol_feas=1e-11, max_step_fraction=0.8)
    scale = objective_scale(model) + 1e-3 * abs(fit.objective)
    if problem.status == cp.OPTIMAL and fit.objective > problem.value + SLACK * scale + 1e-9:
        return f"its objective is {fit.objective:.9g}, but cvxpy reaches {problem.value:.9g}"
    # The returned coefficients must be feasible, and have the objective that the fit claims.
    returned = {"coef": fit.coef, "intercept": fit.intercept}
    if set(problem.var_dict) <= set(returned):
        for name, variable in problem.var_dict.items():
            variable.value = np.reshape(returned[name], variable.shape)
        violation = max((np.max(rule.violation()) for rule in problem.constraints), default=0.0)
        if violation > SLACK * (np.abs(fit.coef).max() + np.abs(fit.intercept).max()) + 1e-12:
            return f"it violates a constraint by {violation:.1e}"
        if abs(problem.objective.value - fit.objective) > SLACK * scale + 1e-9:
            return f"it claims the objective {fit.objective:.9g}, but has {problem.objective.value:.9g}"
    return None


def way_downhill(model: Example, fit: ri.Fit) -> str | None:
    """At a stationary point no small step lowers the objective in proportion to its length."""
    problem, point = model.declaration.problem, fit.point
    step = 1e-5  # long enough for a real fall to stand out from the rounding of large coefficients
    if not all(term.convex for term in problem.terms):  # SCAD and MCP bend within a few lam of zero
        step = min(step, 1e-3 * fit.lam * problem.norms.min())
    if any(term.is_constraint for term in problem.coupled):
        return None
    axes = np.eye(problem.size) / problem.flat_norms
    for way in [*axes, point.coef / (np.abs(point.coef * problem.flat_norms).max() or 1.0)]:
        for sign in (step, -step):
            coef = np.clip(point.coef + sign * way, problem.blocks.lower, problem.blocks.upper)
            fall = fit.objective - problem.objective(replace(point, coef=coef))
            slope = (fall - 1e-12 * (1 + abs(fit.objective))) / step  # less what rounding may give
            if slope > 1e-3 * max(objective_scale(model), 1.0):
                return f"the objective falls from it with slope {slope:.1e}"
    return None


def serve(pipe: Any) -> None:
    pipe.send("ready")
    while recipe := pipe.recv():
        start = time.process_time()
        pipe.send((*outcome(recipe), time.process_time() - start))


class Worker:
    """A process that can be killed when a model hangs."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.pipe.recv()

    def run(self, recipe: Recipe, limit: float) -> tuple[str, str, float]:
        self.pipe.send(recipe)
        try:
            if self.pipe.poll(limit):
                return self.pipe.recv()
            kind = f"took over {limit:g} s"
        except EOFError:
            kind = "the process died"
        self.process.kill()
        self.process.join()
        return kind, "", limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60, help="seconds for one model, compilation included")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop early after this long")
    parser.add_argument("--show", type=int, default=3, help="reproductions for each kind of failure")
    for table in ("losses", "penalties", "options"):
        parser.add_argument(f"--{table}", nargs="+", default="all", help="rows of riata.testing.cases")
    args = parser.parse_args()
    anything = {"offset": True, "sparse": True, "harsh": True, "rows": (3, 60), "columns": (1, 30)}
    fields = choices(args.losses, args.penalties, options=args.options, **anything)
    results, times, deadline = defaultdict(list), [], time.monotonic() + args.seconds

    def work(job: int) -> None:
        worker = Worker()
        for number in range(args.seed + job, args.seed + args.count, args.jobs):
            if time.monotonic() < deadline:
                worker = worker if worker.process.is_alive() else Worker()
                kind, detail, seconds = worker.run(recipe := draw(number, fields), args.limit)
                times.append((seconds, repr(recipe)))
                results[kind].append((recipe, detail))
                bar.update()
        worker.process.kill()

    with tqdm(total=args.count, disable=None) as bar, ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(work, range(args.jobs)))
    print(
        f"{sum(seconds for seconds, _ in times):.0f} s of processor time. The slowest, with any compilation:"
    )
    print(*(f"{seconds:6.1f}  {recipe}" for seconds, recipe in sorted(times)[::-1][: args.show]), sep="\n")
    sys.exit(not report(results, args.show))


def report(results: dict[str, list[tuple[Recipe, str]]], show: int) -> bool:
    """Print each kind with its smallest cases. Passing means no fault, and 99.9% of the fits certified."""
    for kind, found in sorted(results.items(), key=lambda item: -len(item[1])):
        print(f"{len(found):6}  {kind}")
        smallest = sorted(found, key=lambda case: case[0].n * case[0].p)[:show]
        for recipe, detail in smallest if kind not in (CERTIFIED, REFUSED) else []:
            print(f"          m = ri.testing.{recipe!r}.build(); m.fit(m.lam)  # {detail}".rstrip(" #"))
    fitted = sum(len(found) for kind, found in results.items() if kind != REFUSED)
    share = len(results.get(CERTIFIED, [])) / max(fitted, 1)
    print(f"{share:.2%} of {fitted} fits were certified and right.")
    return share >= 0.999 and all(kind.startswith((CERTIFIED, REFUSED, UNCERTIFIED)) for kind in results)


if __name__ == "__main__":
    main()
