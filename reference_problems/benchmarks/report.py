"""The results as Markdown tables, which read well in a terminal too."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from .race import CORES, Result
from .targets import Row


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
        header = ["Workload", "One pass, s", "riata, in passes", "Limit, s", "riata / limit"]
        parts.append(table(header, [limit_row(*path) for path in paths]))
    return parts


def limit_row(result: Result, one_pass: float, limit: float) -> list[str]:
    title, seconds = result.workload.title, result.ours.seconds
    return [title, f"{one_pass:.2g}", f"{seconds / one_pass:.0f}", f"{limit:.2g}", times(seconds / limit)]


def target_row(row: Row) -> list[str]:
    target = f"at least {row.least:g}" if row.least else f"at most {row.most:g}"
    verdict = f"{target}{row.unit}" + ("" if row.least <= row.value <= row.most else ", missed")
    value = f"{row.value:.3g}" if row.value < 1000 else f"{row.value:,.0f}"
    return [row.what, value + row.unit, verdict if row.least or row.most < float("inf") else ""]


def markdown(results: list[Result], rows: list[Row], missing: list[str]) -> str:
    parts = [machine(), *(race_report(results) if results else [])]
    if rows:
        parts.append(table(["Other targets", "Measured", "Target"], [target_row(row) for row in rows]))
    if missing:
        parts.append(f"Failed to run: {', '.join(missing)}.")
    return "\n\n".join(parts)


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return f"Measured on {CORES} cores ({processor[0]}), Linux, Python {platform.python_version()}."


def write(page: Path, text: str) -> None:
    """Replace what follows the heading of the results."""
    before, heading, _ = page.read_text().rpartition("## Results\n")
    page.write_text(f"{before}{heading}\n{text}\n")
