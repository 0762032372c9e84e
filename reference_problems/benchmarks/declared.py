"""Time each published model's 20-point path, with its grid, beside the same model by hand in cvxpy.

    python -m reference_problems.benchmarks.declared [NAME ...]

By hand, lam is a Parameter and the solver is Clarabel, on the lams that riata chose.
"""

import argparse
import os
import time
import warnings

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads: BLAS should choose for itself
    os.environ.pop(setting, None)
os.environ["RIATA_ALWAYS_COMPILE"] = "1"  # small workloads must not be timed uncompiled

import cvxpy as cp  # noqa: E402
import numpy as np  # noqa: E402

from .. import declared  # noqa: E402

USUAL_SIZE = (200, 2_000)
N_LAMS = 20
MIN_RATIO = 0.01


def timed(call, clock):
    start = clock()
    result = call()
    return result, clock() - start


def race(name, every, clock):
    """The times of riata's path and of cvxpy's, and riata's worst excess in the objective."""
    module = declared.load(name)
    arguments = module.data(*getattr(module, "SIZE", USUAL_SIZE))

    def ours():
        return module.declared(*arguments).path(n_lams=N_LAMS, min_ratio=MIN_RATIO, progress=False)

    path, seconds = timed(ours, clock)
    if seconds < 10:  # the first call may have loaded or compiled kernels
        path, seconds = timed(ours, clock)

    lam = cp.Parameter(nonneg=True)
    problem, by_hand = timed(lambda: module.by_hand(*arguments, lam), clock)
    chosen = range(every // 2, len(path), every)
    excess = 0.0
    for i in chosen:
        lam.value = path.lams[i]
        with warnings.catch_warnings(action="ignore"):
            value, taken = timed(lambda: problem.solve(cp.CLARABEL), clock)
        # cvxpy compiles in its first solve alone, so a sample of the lams counts that once.
        solving = taken if i != chosen[0] else taken - problem.compilation_time
        by_hand += taken + solving * (len(path) / len(chosen) - 1)
        excess = max(excess, (path[i].objective - value) / abs(value))
    return seconds, by_hand, path.ok, excess


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=declared.NAMES)
    parser.add_argument(
        "--every", type=int, default=1, help="solve only every so many lams by hand, and scale"
    )
    parser.add_argument("--processor-time", action="store_true", help="for a machine that is not quiet")
    args = parser.parse_args()
    clock = time.process_time if args.processor_time else time.perf_counter
    print("| Model | riata, s | By hand, s | Ratio | Certified | Excess in the objective |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name in args.names:
        ours, theirs, ok, excess = race(name, args.every, clock)
        ratios.append(theirs / ours)
        cells = [
            name,
            f"{ours:.3g}",
            f"{theirs:.3g}",
            f"{ratios[-1]:.1f}x",
            "yes" if ok else "no",
            f"{excess:.0e}",
        ]
        print("|", " | ".join(cells), "|", flush=True)
    print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.1f}x; the least {min(ratios):.1f}x.")


if __name__ == "__main__":
    main()
