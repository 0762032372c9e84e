"""The kinds of outcome that a soak reports."""

import re
import traceback
from pathlib import Path

import riata as ri

CERTIFIED = "certified"
REFUSED = "refused with its cause"
LIMITED = "precision-limited"
UNCERTIFIED = "not certified"


def uncertified(fit: ri.Fit) -> tuple[str, str]:
    status = fit.certificate.status
    kind = LIMITED if status == "precision-limited" else f"{UNCERTIFIED}: {fit.solver}"
    return kind, f"kkt {fit.certificate.kkt:.1e} at lam {fit.lam:.3g}"


def crashed(error: Exception) -> tuple[str, str]:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if "riata" in Path(f.filename).parts]
    place = f" in {Path(frames[-1].filename).name}:{frames[-1].name}" if frames else ""
    return f"{type(error).__name__}{place}: " + re.sub(r"[\d.]*\d", "#", str(error))[:70], ""
