"""What each special mechanism gains on the tuning set: riata's time without it, over its time with it.

python -m reference_problems.benchmarks.ablation [MECHANISM ...]
"""

import argparse
import os
from collections import defaultdict
from contextlib import ExitStack
from statistics import geometric_mean
from unittest.mock import patch

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads: BLAS should choose for itself
    os.environ.pop(setting, None)
os.environ["RIATA_ALWAYS_COMPILE"] = "1"  # small workloads must not be timed uncompiled

import numpy as np  # noqa: E402

from . import solvers  # noqa: E402
from .report import table  # noqa: E402
from .worker import timed  # noqa: E402
from .workloads import SETS, WORKLOADS  # noqa: E402

SMOOTH = "solvers.smooth."
# The words in the titles of the workloads that it can affect, and the limits that switch it off
MECHANISMS = {
    "Gram matrix alone": ("lasso", {SMOOTH + "gram.MAX_COLUMNS": 0}),
    "Compiled least-squares path": ("lasso", {SMOOTH + "small.MAX_ROWS": 0}),
    "Compiled GLM path": ("logistic poisson", {SMOOTH + "small_newton.MAX_ENTRIES": 0}),
    "Float32 steps": ("logistic poisson cox multinomial group", {SMOOTH + "working_set.MIN_FLOAT32": np.inf}),
    "Int16 screening": ("path cv", {SMOOTH + "screening.MIN_INT16_LAMS": np.inf}),
    "Products by output": ("logistic poisson cox multi", {SMOOTH + "working_set.MIN_THIN": np.inf}),
    "Following a group path": ("group", {SMOOTH + "groups.follow.can_follow": lambda *_: False}),
    "Groups on few rows": ("group overlap", {SMOOTH + "groups.few_rows.MAX_ROWS": 0}),
    "Axes of groups": ("group multitask", {SMOOTH + "groups.axes.MAX_COLUMNS": 0}),
    "Shared Gram matrix of folds": ("cv", {"selection.shared_gram.MAX_COLUMNS": 0}),
}
SECONDS = 0.25  # for one comparison, whose calls take turns so that the machine's drift cancels


def gain(call, limits):
    with_it = []
    without = []
    while sum(with_it + without) < SECONDS:
        with_it.append(timed(call)[1])
        with ExitStack() as stack:
            for name, value in limits.items():
                stack.enter_context(patch(f"riata.{name}", value))
            without.append(timed(call)[1])
    return min(without) / min(with_it)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(MECHANISMS))
    names = parser.parse_args().names
    workloads = [*SETS["tuning"], "overlap", "multitask"]
    gains = defaultdict(dict)
    for workload in workloads:
        task = WORKLOADS[workload]()
        call = solvers.riata(task, 1e-6, 0)[0]
        call()
        for name in names:
            words, limits = MECHANISMS[name]
            if any(word in task.title for word in words.split()):
                gains[name][task.title] = gain(call, limits)
    rows = []
    for name, found in gains.items():
        overall = geometric_mean(found.values()) ** (len(found) / len(workloads))
        best = max(found, key=found.get)
        rows.append([name, f"{overall:.2f}x", f"{found[best]:.1f}x", best])
    print(table(["Mechanism", "Overall", "At most", "On"], rows))


if __name__ == "__main__":
    main()
