"""Every example in the README and the manual runs, and prints the output that its page shows."""

import re
from decimal import Decimal
from pathlib import Path

import pytest
from examples_hook import EXAMPLE, run

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ROUNDING = Decimal("1e-6")  # residuals and gaps below the default `tol` differ from one machine to the next


def same_number(shown, printed):
    """Whole numbers are equal. Others may differ by one in the last digit shown, or in the fifth digit."""
    a, b = Decimal(shown), Decimal(printed)
    last_digit = min(a.as_tuple().exponent, b.as_tuple().exponent)
    if last_digit >= 0:
        return a == b
    return abs(a - b) <= max(Decimal(10) ** last_digit, abs(a) / 10**5, ROUNDING)


def same_output(shown, printed):
    ours, theirs = NUMBER.split(shown), NUMBER.split(printed)  # words, number, words, ...
    return (
        len(ours) == len(theirs)
        and all(a.split() == b.split() for a, b in zip(ours[::2], theirs[::2], strict=True))
        and all(map(same_number, ours[1::2], theirs[1::2]))
    )


def test_outputs_may_differ_only_by_rounding():
    assert same_output("coef [0.25 1.  ] kkt 2e-16", "coef [ 0.26 1.01] kkt 3.1e-12")
    for wrong in ["lam 0.27, 3 kept", "lam -0.25, 3 kept", "lam 0.25, 4 kept", "lam 0.25, 3 lost", ""]:
        assert not same_output("lam 0.25, 3 kept", wrong)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(page.read_text()):
        printed = run(example, namespace, str(page))
        if example[2] is not None:
            assert same_output(example[2], printed), f"in {page.name},\n{example[1]}prints\n{printed}"
