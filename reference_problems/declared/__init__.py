"""Published models, a file each: declared in riata, beside the same model by hand in cvxpy.

Each file has `data(n, p)`, which draws its arguments; `declared`, which gives the `ri.Model`; and `by_hand`,
which gives the `cvxpy.Problem` for a Parameter lam. `SIZE` is the model's natural size, if not 200 x 2,000.
"""

import pkgutil
from importlib import import_module

NAMES = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]


def load(name):
    return import_module(f"{__name__}.{name}")
