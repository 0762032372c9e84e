"""Time riata beside its peers. With no names, the sets that the manual reports are run."""

import argparse
import os
import sys
import traceback
from pathlib import Path

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy loads: BLAS should choose for itself
    os.environ.pop(setting, None)
os.environ["RIATA_ALWAYS_COMPILE"] = "1"  # small workloads must not be timed uncompiled

from . import report  # noqa: E402
from .race import HERE, entrants, race  # noqa: E402
from .targets import TARGETS  # noqa: E402
from .workloads import SETS as WORKLOAD_SETS  # noqa: E402
from .workloads import WORKLOADS  # noqa: E402

SETS = WORKLOAD_SETS | {"targets": TARGETS}
PUBLISHED = ("held-out", "others", "targets")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m reference_problems.benchmarks", description=__doc__)
    known = [*SETS, *WORKLOADS, *TARGETS]
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--peers", type=Path, default=HERE.parents[1] / ".peers", help="where peers are kept")
    parser.add_argument("--only", type=lambda text: text.split(","), help="solvers to run, as riata,glmnet")
    parser.add_argument("--all-peers", action="store_true", help="also run the peers that seldom win")
    parser.add_argument("--patience", type=float, default=0, help="seconds a peer may take to reach 1e-6")
    parser.add_argument("--write", action="store_true", help="put each set's table in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"unknown names {sorted(unknown)}; choose from {', '.join(known)}")
    return options


def run(names: list[str], options: argparse.Namespace) -> tuple[str, bool]:
    """The report on some workloads and targets, and whether all of them ran."""
    results, rows, missing = [], [], []
    for name in names:
        print(name, flush=True)
        try:
            if name in TARGETS:
                for row in TARGETS[name]():
                    rows.append(row)
                    print(" ", *report.target_row(row), sep="  ", flush=True)
            else:
                task = WORKLOADS[name]()
                solvers = options.only or entrants(task, options.all_peers)
                if result := race(task, options.peers, solvers, options.patience):
                    results.append(result)
        except Exception:  # one failure, such as absent data, must not lose the other results
            traceback.print_exc(limit=-1)
            missing.append(name)
    return report.markdown(results, rows, missing), not missing


def main() -> None:
    options = parse()
    failed = False
    for given in options.names or PUBLISHED:
        text, complete = run(list(SETS.get(given, [given])), options)
        print(f"\n{text}\n")
        failed |= not complete
        if options.write and given in PUBLISHED:
            report.write(HERE.parents[1] / "docs" / "benchmarks.md", given, text)
    sys.exit(failed)


if __name__ == "__main__":
    main()
