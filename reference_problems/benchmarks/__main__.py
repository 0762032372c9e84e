"""Time riata beside its peers. With no names, every workload and every target is run."""

import argparse
import os
from pathlib import Path

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads: BLAS should choose for itself
    os.environ.pop(setting, None)

from . import report  # noqa: E402
from .race import HERE, race  # noqa: E402
from .workloads import CROSS_VALIDATIONS, PATHS, SIGNALS, WORKLOADS  # noqa: E402

SETS = {"paths": PATHS, "signals": SIGNALS, "cv": CROSS_VALIDATIONS}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m reference_problems.benchmarks", description=__doc__)
    known = [*SETS, *WORKLOADS]
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--peers", type=Path, default=HERE.parents[1] / ".peers", help="where peers are kept")
    parser.add_argument("--only", type=lambda text: text.split(","), help="solvers to run, as riata,glmnet")
    parser.add_argument("--all-peers", action="store_true", help="also run the peers that do not contend")
    parser.add_argument(
        "--patience", type=float, default=6, help="seconds for a tightened peer; 0 skips them"
    )
    parser.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"unknown names {sorted(unknown)}; choose from {', '.join(known)}")
    names = [name for given in options.names or SETS for name in SETS.get(given, [given])]

    results = []
    for name in names:
        workload = WORKLOADS[name]
        solvers = options.only or (None if options.all_peers else ["riata", *workload.contenders.split()])
        print(name, flush=True)
        if result := race(workload, options.peers, solvers, options.patience):
            results.append(result)
    if results:
        text = "\n\n".join([report.machine(), *report.race_report(results)])
        print(f"\n{text}")


main()
