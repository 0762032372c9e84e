"""Telling the levels of a factor from numbers, dates and IDs that are held as text."""

import re
from collections.abc import Sequence
from typing import Any

MAX_EXAMINED = 1_000  # levels
MIN_MAJORITY = 10  # numbers or dates that, as most of the levels, outweigh any other text
MIN_ID_ROWS = 10
ID_SHARE = 0.9  # of the rows: a column with more levels than this identifies them

GAPS = {"", "?", "??", ".", "..", "...", "-", "--", "---", "*", "\N{EN DASH}", "\N{EM DASH}", "\\n"}
GAPS |= {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", "unknown", "nd", "tbd"}
GAPS |= {"inf", "-inf", "#value!", "#div/0!", "#num!", "#ref!", "not available", "not applicable"}

_SIGN = "[-+\N{MINUS SIGN}]?"
_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf|jpy)"
_DIGITS = r"(?:\d+(?:[,.' \xa0\u202f]\d{3}|,\d\d(?=,))*(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
NUMBER = re.compile(rf"\(?{_SIGN}(?:{_CURRENCY}\s?{_SIGN})?{_DIGITS}\s?(?:%|{_CURRENCY})?\)?")
QUANTITY = re.compile(rf"[<>~]?=?\s?{NUMBER.pattern}\s?(?:[a-z°/]{{1,5}}|\*)?")  # as "12.5 kg" or "<0.01"

_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTH = rf"(?:{'|'.join([*_MONTHS, 'sept', *(month[:3] for month in _MONTHS)])})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:[0-5]\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:[a-z]{1,4}|[-+]\d\d(?::?\d\d)?))?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}",
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*(?:\d\d){{1,2}}",
    rf"{_MONTH}[-/ ]{_DAY}[-/, ]+(?:\d\d){{1,2}}",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
    rf"{_MONTH}[-/,' ]*(?:\d\d){{1,2}}",
    r"[12]\d{3}[-/m](?:0[1-9]|1[0-2])",
    r"(?:0?[1-9]|1[0-2])/(?:19|20)\d\d",
    r"[12]\d{3}[- ]?(?:q[1-4]|w\d\d)",
)
DATE = re.compile(rf"{_WEEKDAY}(?:{'|'.join(_DAYS)})(?:(?:t|,? +){_TIME})?|{_TIME}")
SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")  # as "2009-10", which is also a month


def check_levels(levels: Sequence[Any], n_rows: int, name: str) -> None:
    """Refuse a column of plain text whose distinct values, `levels`, are not those of a factor."""
    examined = levels[:: 1 + len(levels) // MAX_EXAMINED]
    texts = {_plain(level): level for level in examined if _plain(level) not in GAPS}
    advice = f"If it is a factor, list it in categorical=[{name}]"
    numbers = [text for text in texts if NUMBER.fullmatch(text)]
    quantities = [text for text in texts if QUANTITY.fullmatch(text)]
    # "1st" and "4wd" are labels, so a unit makes a number only among many, or with a space or a point.
    measured = [text for text in quantities if text in numbers or not re.fullmatch(r"\d+[a-z]+", text)]
    if _prevail(numbers, texts) or (len(measured) >= MIN_MAJORITY and _prevail(measured, texts)):
        strays = [level for level in examined if not NUMBER.fullmatch(_plain(level))]
        beside = f", beside {strays[0]!r}" if strays and numbers else ""
        raise ValueError(
            f"column {name} of X holds numbers as text, such as {texts[(numbers or measured)[0]]!r}{beside}: "
            f"convert it to numbers, and fill or drop any gaps. {advice}"
        )
    dates = [text for text in texts if DATE.fullmatch(text)]
    if _prevail(dates, texts) and not all(map(_is_season, dates)):
        raise ValueError(
            f"column {name} of X holds dates or times as text, such as {texts[dates[0]]!r}: "
            f"convert it (to days since some origin, say), or leave it out. {advice}"
        )
    if n_rows >= MIN_ID_ROWS and len(levels) > ID_SHARE * n_rows:
        raise ValueError(
            f"column {name} of X looks like an ID, with {len(levels):,} distinct values in {n_rows:,} rows: "
            f"leave it out. {advice}"
        )


def _plain(level: Any) -> str:
    return (level.decode(errors="replace") if isinstance(level, bytes) else str(level)).strip().lower()


def _prevail(some: list[str], texts: dict[str, Any]) -> bool:
    """Whether they are all of the texts, or many and most of them."""
    return 0 < len(some) == len(texts) or (len(some) >= MIN_MAJORITY and 2 * len(some) > len(texts))


def _is_season(text: str) -> bool:
    years = SEASON.fullmatch(text)
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])
