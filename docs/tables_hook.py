"""An MkDocs hook that labels each cell with its column's heading, for a phone to show a row as a card."""

import itertools
import re

TABLE = re.compile(r"<table>.*?</table>", re.DOTALL)


def on_page_content(page_html, **_):
    return TABLE.sub(lambda table: labelled(table[0]), page_html)


def labelled(table):
    headings = re.findall(r"<th\b[^>]*>(.*?)</th>", table, re.DOTALL)
    labels = itertools.cycle([re.sub(r'<.*?>|"', "", heading) for heading in headings] or [""])
    return re.sub(r"<td\b", lambda _: f'<td data-label="{next(labels)}"', table)
