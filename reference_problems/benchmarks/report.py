"""The results as Markdown tables, which read well in a terminal too."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from .race import CORES, Result
from .rows import Row

QUICK_SECONDS = 0.005


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"


def floor(result: Result) -> float:
    """The least ratio that we accept: 2, or 1 if the peer is very quick or near the machine's limit."""
    seconds = result.peer.seconds
    return 1 if seconds < QUICK_SECONDS or seconds < 2 * (result.limit or 0) else 2


def race_row(result: Result) -> list[str]:
    ours, peer = result.ours, result.peer
    ratio = peer.seconds / ours.seconds
    partly = f" ({peer.solved} lambdas)" if 1 < peer.solved < ours.solved else ""
    row = [
        result.title,
        f"{1000 * ours.seconds:,.1f}",
        f"{peer.solver} {1000 * peer.seconds:,.1f}{partly}",
        f"**{times(ratio)}**",
        f"{floor(result):g}x" + ("" if ratio >= floor(result) else " missed"),
        f"{ours.error:.0e} / {peer.error:.0e}",
        f"{ours.megabytes:.0f} / {peer.megabytes:.0f}",
    ]
    if result.equal_seconds:
        row[3] += f" ({'' if result.equal_reached else 'over '}{times(result.equal_seconds / ours.seconds)})"
    return row


def race_report(results: list[Result]) -> list[str]:
    header = ["Workload", "riata, ms", "Fastest peer, ms", "Ratio", "Floor", "Error: riata / peer"]
    ratios = [result.peer.seconds / result.ours.seconds for result in results]
    missed = sum(ratio < floor(result) for ratio, result in zip(ratios, results, strict=True))
    summary = (
        f"Over {len(ratios)} workloads the geometric mean is **{times(geometric_mean(ratios))}** "
        f"and the least {times(min(ratios))}; {missed} miss their floor."
    )
    return [summary, table([*header, "Peak MB: riata / peer"], [race_row(result) for result in results])]


def target_row(row: Row) -> list[str]:
    target = f"at least {row.least:g}" if row.least else f"at most {row.most:g}"
    verdict = f"{target}{row.unit}" + ("" if row.least <= row.value <= row.most else ", missed")
    value = f"{row.value:.3g}" if row.value < 1000 else f"{row.value:,.0f}"
    return [row.what, value + row.unit, verdict if row.least or row.most < float("inf") else ""]


def markdown(results: list[Result], rows: list[Row], missing: list[str]) -> str:
    parts = [machine(), *(race_report(results) if results else [])]
    if rows:
        parts.append(table(["What", "Measured", "Target"], [target_row(row) for row in rows]))
    if missing:
        parts.append(f"Failed to run: {', '.join(missing)}.")
    return "\n\n".join(parts)


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return f"Measured on {CORES} cores ({processor[0]}), Linux, Python {platform.python_version()}."


def write(page: Path, name: str, text: str) -> None:
    """Replace what stands between the page's two comments that hold the name."""
    mark = f"<!-- {name} -->"
    before, _, after = page.read_text().split(mark)
    page.write_text(f"{before}{mark}\n\n{text}\n\n{mark}{after}")
