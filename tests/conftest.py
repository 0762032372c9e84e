import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# Tests in which a fast solver must succeed on its own, unless they are marked `fallback` or `polish`
UNAIDED = ("solvers", "models", "test_contracts.py", "test_model.py")

os.environ.setdefault("RIATA_ALWAYS_COMPILE", "1")  # small inputs would otherwise be interpreted
matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "fallback: the reference may retry a lam that a fast solver missed")
    config.addinivalue_line("markers", "polish: a solver's own refinements may retry a lam that it missed")


@pytest.fixture(autouse=True)
def no_second_tries(request, monkeypatch):
    """Otherwise a broken solver would be repaired by its polish or by Clarabel, and its tests would pass."""
    if request.path.relative_to(Path(__file__).parent).parts[0] not in UNAIDED:
        return
    if not request.node.get_closest_marker("fallback"):
        monkeypatch.setattr("riata.solvers.dispatch.fallback_budget", lambda problem: 0)
    if not request.node.get_closest_marker("polish"):
        monkeypatch.setattr("riata.solvers.dispatch.polish_tries", lambda *_: iter(()))


@pytest.fixture(scope="session")
def data():
    """Loads a real data set by file name from the folder RIATA_DATA; skips the test without it."""
    if not os.environ.get("RIATA_DATA"):
        pytest.skip("RIATA_DATA is not set")
    import pandas as pd

    def load(name):
        path = Path(os.environ["RIATA_DATA"]) / name
        if path.suffix == ".csv":
            return pd.read_csv(path)
        with np.load(path) as arrays:
            return dict(arrays)

    return load


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small(rng):
    """A 20 x 4 regression in which only the first column matters."""
    X = rng.standard_normal((20, 4))
    return X, 2 * X[:, 0] + rng.standard_normal(20)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
