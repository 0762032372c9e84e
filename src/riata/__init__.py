"""Sparse statistical learning: declared in cvxpy, solved fast, certified.

The public names are listed in `__init__.pyi`. Each is imported on first use.
"""

import lazy_loader

from riata.interop.recognition import registration as _registration

_registration.register()
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("testing")  # it needs Hypothesis, which `from riata import *` must not


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _public(name)
    from importlib.metadata import version

    return version(__name__)
