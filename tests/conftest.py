import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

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
