"""The results as Markdown tables, which read well in a terminal too."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from .race import CORES, Result


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"


def race_row(result: Result) -> list[str]:
    ours, peer, floor = result.ours, result.peer, result.workload.floor
    ratio = peer.seconds / ours.seconds
    equal = ""
    if result.equal_seconds:
        equal = ("" if result.equal_reached else "over ") + times(result.equal_seconds / ours.seconds)
    return [
        result.workload.title,
        f"{ours.seconds:.3g}",
        f"{peer.solver} {peer.seconds:.3g}"
        + (f" ({peer.solved} lambdas)" if peer.solved < ours.solved else ""),
        f"**{times(ratio)}**",
        f"{floor:g}x" + ("" if ratio >= floor else " missed"),
        f"{ours.error:.0e} / {peer.error:.0e}",
        equal,
        f"{ours.megabytes:.0f} / {peer.megabytes:.0f}",
    ]


def race_report(results: list[Result]) -> list[str]:
    header = ["Workload", "riata, s", "Fastest peer, s", "Ratio", "Floor", "Error: riata / peer"]
    parts = [table([*header, "At equal accuracy", "Peak MB: riata / peer"], [race_row(r) for r in results])]
    paths = [(r, *r.limit) for r in results if r.limit]
    if paths:
        mean = geometric_mean(r.peer.seconds / r.ours.seconds for r, _, _ in paths)
        parts.append(f"Geometric mean of the ratio over {len(paths)} path workloads: **{times(mean)}**.")
        rows = [
            [r.workload.title, f"{one:.2g}", f"{r.ours.seconds / one:.0f}", f"{limit:.2g}", times(r.ours.seconds / limit)]
            for r, one, limit in paths
        ]  # fmt: skip
        parts.append(
            table(["Workload", "One pass, s", "riata, in passes", "Limit, s", "riata / limit"], rows)
        )
    return parts


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return f"Measured on {CORES} cores of an {processor[0]}, Linux, Python {platform.python_version()}."


def write(page: Path, text: str) -> None:
    """Replace what follows the page's last heading."""
    before, heading, _ = page.read_text().rpartition("## Results\n")
    page.write_text(f"{before}{heading}\n{text}\n")
