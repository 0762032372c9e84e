"""The lessons, as modules."""

import importlib
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "reference_problems" / "teaching"
NAMES = [path.stem for path in sorted(FOLDER.glob("[0-9]*.py"))]

sys.path.append(str(FOLDER))


def load(name):
    return importlib.import_module(name)
