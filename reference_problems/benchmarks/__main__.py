"""Time riata beside its peers. With no names, every workload and every target is run."""

import argparse
import os
import sys
import traceback
from pathlib import Path

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads: BLAS should choose for itself
    os.environ.pop(setting, None)
os.environ["RIATA_ALWAYS_COMPILE"] = "1"  # small workloads must not be timed uncompiled

from . import report  # noqa: E402
from .race import HERE, race  # noqa: E402
from .targets import TARGETS  # noqa: E402
from .workloads import CROSS_VALIDATIONS, PATHS, SIGNALS, WORKLOADS  # noqa: E402

SETS = {"paths": PATHS, "signals": SIGNALS, "cv": CROSS_VALIDATIONS, "targets": TARGETS}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m reference_problems.benchmarks", description=__doc__)
    known = [*SETS, *WORKLOADS, *TARGETS]
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--peers", type=Path, default=HERE.parents[1] / ".peers", help="where peers are kept")
    parser.add_argument("--only", type=lambda text: text.split(","), help="solvers to run, as riata,glmnet")
    parser.add_argument("--all-peers", action="store_true", help="also run the peers that do not contend")
    parser.add_argument("--patience", type=float, default=5, help="seconds a tightened peer may take, or 0")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"unknown names {sorted(unknown)}; choose from {', '.join(known)}")
    return options


def main() -> None:
    options, results, rows, missing = parse(), [], [], []
    for name in [name for given in options.names or SETS for name in SETS.get(given, [given])]:
        print(name, flush=True)
        try:
            if name in TARGETS:
                for row in TARGETS[name]():
                    rows.append(row)
                    print(" ", *report.target_row(row), sep="  ", flush=True)
            else:
                workload = WORKLOADS[name]
                default = None if options.all_peers else ["riata", *workload.contenders.split()]
                if result := race(workload, options.peers, options.only or default, options.patience):
                    results.append(result)
        except Exception:  # one failure, such as absent data, must not lose the other results
            traceback.print_exc(limit=-1)
            missing.append(name)
    text = report.markdown(results, rows, missing)
    print(f"\n{text}")
    if options.write:
        report.write(HERE.parents[1] / "docs" / "benchmarks.md", text)
    sys.exit(bool(missing))


if __name__ == "__main__":
    main()
