"""The clock of the survey of interfaces."""

import itertools
import sys
import time
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def test_it_counts_processor_time_and_survives_the_call(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from reference_problems.benchmarks.interfaces.clock import capped

    assert 0 < capped(lambda: lambda: time.sleep(0.01), 1.0).seconds < 0.005
    assert capped(lambda: lambda: sum(itertools.count()), 0.05) == (0.05, "over")
    assert capped(lambda: lambda: 1 / 0, 1.0).note == "ZeroDivisionError"
