"""Time every model through every interface, and rank the results by their ratio to the best peer.

A line holds one model at one size, in milliseconds of processor time on one thread. ">" marks a call that
passed --cap, "-" one that was not made, and "!" one that did not converge or stopped early. Each line
takes the next of the --inputs, unless --cross is given. Another --seed shifts them, and draws other data.

The peer of a fit, an estimator, a frame or a prediction is scikit-learn, else for a fit the cvxpy reference.
With --peers, that of a path is glmnet, adelie or pycasso. Cross-validation is set against as many of the
peer's paths as it holds, and the bootstrap against as many fits.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "BENCHMARK_CLOCK": "processor"}
os.environ["RIATA_ALWAYS_COMPILE"] = "1"

import pandas as pd
from scipy import sparse

import riata as ri

from . import rivals
from .cases import CASES, INPUTS, REGRESSIONS, SIGNALS, SIZES, Data
from .clock import Timing, capped

CALLS = ["fit", "path", "cv", "bootstrap", "predict", "certify", "estimator", "frame"]
FOLDS = RESAMPLES = 5
PARTS = {  # the calls that are made of others, and of how many
    "cv": (FOLDS + 1, "path"),
    "bootstrap": (RESAMPLES, "fit"),
    "estimator": (1, "fit"),
    "frame": (1, "fit"),
}
SETS = {"regressions": REGRESSIONS, "signals": SIGNALS}
Preparation = Callable[[], Callable[[], Any]]  # does what is not timed, and returns the call that is


class Line:
    """One model on one input."""

    def __init__(self, name: str, data: Data, options: argparse.Namespace) -> None:
        self.name, self.case, self.options = name, CASES[name], options
        self.data = self.case.narrowed(data)
        self.build = self.case.builder(self.data)
        self.lams = self.build().grid()
        self.lam = float(self.lams[50])

    def ours(self) -> dict[str, Timing]:
        """Each call, unless those that it is made of show that it would pass the cap by far."""
        times: dict[str, Timing] = {}
        for call, prepare in self._preparations().items():
            count, part = PARTS.get(call, (1, "fit"))
            known = times.get(part) or times.get("fit") or Timing(0.0)
            hopeless = known.note == "over" or count * known.seconds > 2 * self.options.cap
            if call in self.options.calls and not hopeless:
                times[call] = capped(prepare, self.options.cap)
        return times

    def theirs(self) -> dict[str, tuple[str, Timing]]:
        """The quickest peer for each call that has one."""
        options, calls, y = self.options, set(self.options.calls), self.case.response(self.data)
        times: dict[str, dict[str, Timing]] = {"fit": {}, "predict": {}, "path": {}}
        if calls - {"path", "cv", "certify"}:
            times["fit"], times["predict"] = rivals.fit_times(self.name, self.data, y, self.lam, options.cap)
        if not times["fit"] and "fit" in calls and (len(y) <= 100 or options.reference):
            times["fit"]["cvxpy"] = capped(
                lambda: lambda: self.build().fit(self.lam, "clarabel"), options.cap
            )
        if options.peers and calls & {"path", "cv"}:
            times["path"] = rivals.path_times(self.name, self.data, y, self.lams, options.peers, options.cap)
        best = {}
        for call in calls:
            count, part = PARTS.get(call, (1, call))
            if found := times.get(part):
                peer, timing = min(found.items(), key=lambda item: item[1].seconds or float("inf"))
                best[call] = (
                    f"{count} x " * (count > 1) + peer,
                    timing._replace(seconds=count * timing.seconds),
                )
        return best

    def _preparations(self) -> dict[str, Preparation]:
        build, lam, data = self.build, self.lam, self.data

        def certify() -> Callable[[], Any]:
            fit = build().fit(lam)
            return lambda: build().certify(fit.coef, fit.intercept, lam)

        def frame() -> Callable[[], Any]:
            from_frame = self.case.builder(replace(data, X=pd.DataFrame(data.X).add_prefix("x")))
            return lambda: from_frame().fit(lam)

        preparations: dict[str, Preparation] = {
            "fit": lambda: lambda: build().fit(lam),
            "path": lambda: lambda: build().path(progress=False),
            "cv": lambda: lambda: build().cv(FOLDS, n_jobs=1, progress=False),
            "bootstrap": lambda: lambda: build().bootstrap(lam, RESAMPLES, n_jobs=1, progress=False),
            "certify": certify,
        }
        if self.case.loss:
            preparations["predict"] = lambda: partial(build().fit(lam).predict, data.X)
            if not sparse.issparse(data.X):
                preparations["frame"] = frame
            if self.case.has_estimator:
                preparations["estimator"] = self._estimator
        return preparations

    def _estimator(self) -> Callable[[], Any]:
        model, data = self.build(), self.data
        kinds = {ri.Binomial: ri.SparseClassifier, ri.Multinomial: ri.SparseClassifier}
        kind = ri.SparseCox if isinstance(model.loss, ri.Cox) else kinds.get(self.case.loss)
        estimator = (kind or partial(ri.SparseRegressor, loss=self.case.loss))(
            model.penalty, self.lam, standardize=data.standardize
        )
        return partial(estimator.fit, data.X, self.case.response(data), sample_weight=data.weights)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join([*SETS, *CASES]))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--cross", action="store_true", help="every input for every model and size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cap", type=float, default=2, help="seconds of processor time for one call")
    parser.add_argument("--peers", type=Path, help="the folder in which the benchmarks keep their peers")
    parser.add_argument("--reference", action="store_true", help="time cvxpy beyond the tiny size too")
    parser.add_argument("--worst", type=int, default=40, help="how many gaps to list")
    options = parser.parse_args()
    if unknown := set(options.models) - {*SETS, *CASES}:
        parser.error(f"unknown models {sorted(unknown)}")
    options.models = [name for given in options.models or SETS for name in SETS.get(given, [given])]
    return options


def main() -> None:
    options, gaps = parse(), []
    for name in options.models:  # so that no fork has to import what it needs, or to load the usual kernels
        CASES[name].builder(Data.drawn("C", *SIZES["tiny"], 0))().cv(2, n_lams=2, min_ratio=0.5)
    ri.SparseRegressor(lam=1.0).fit([[0.0], [1.0]], [0.0, 1.0]).fit_.declaration.cvxpy_problem(1.0, None)
    print(f"{'milliseconds':38}", *(f"{call:>9}" for call in options.calls), flush=True)
    for size in options.sizes:
        for name in options.models:
            turn = list(CASES).index(name) + 2 * list(SIZES).index(size) + options.seed
            for kind in options.inputs if options.cross else [options.inputs[turn % len(options.inputs)]]:
                line = Line(name, Data.drawn(kind, *SIZES[size], options.seed), options)
                ours, title = line.ours(), f"{name:18}{size:7}{kind:13}"
                print(title, *(f"{ours.get(call, '-')!s:>9}" for call in options.calls), flush=True)
                if theirs := {call: best for call, best in line.theirs().items() if call in ours}:
                    cells = (theirs.get(call, ("", ""))[1] for call in options.calls)
                    print(f"{'the best peer':>37} ", *(f"{cell!s:>9}" for cell in cells), flush=True)
                for call, (peer, timing) in theirs.items():
                    if timing.seconds and timing.note != "over":
                        text = f"{title}{call:10}{ours[call]!s:>9} against {timing!s:>9}  {peer}"
                        gaps.append((ours[call].seconds / timing.seconds, text))
    print("\nriata's time over the peer's, worst first")
    for ratio, text in sorted(gaps, reverse=True)[: options.worst]:
        print(f"{ratio:7.2f}  {text}")


if __name__ == "__main__":
    main()
