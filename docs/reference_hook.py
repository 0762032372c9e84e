"""An MkDocs hook that gives each public name a page, and lists them in reference.md and the navigation."""

import inspect
import re
from typing import NamedTuple

from mkdocs.structure.files import File

import riata as ri
import riata.testing

# A name goes in the first section that accepts it. Each section has its own folder, since `ridge` and
# `Ridge` would be one file on macOS and Windows.
SECTIONS = {
    "Models": lambda item: (
        item in (ri.Model, ri.SignalModel)
        or ("\n    minimise " in inspect.getdoc(item) and inspect.isfunction(item))
    ),
    "Losses": lambda item: inspect.isclass(item) and issubclass(item, ri.Loss),
    "Penalties": lambda item: inspect.isclass(item) and issubclass(item, ri.Penalty),
    "Testing": lambda item: item.__module__.startswith("riata.testing"),
    "Estimators": lambda item: item.__module__.startswith("riata.interop.estimators"),
    "Errors": lambda item: inspect.isclass(item) and issubclass(item, Exception),
    "Results": inspect.isclass,
    "Functions": callable,
}
PAGE = """---
title: {entry.title}
tags: [{entry.item.__name__}]
---

::: {entry.item.__module__}.{entry.item.__name__}
    options:
      heading: {entry.title}
      toc_label: {entry.title}
      inherited_members: true
      members: {members}
      merge_init_into_class: {built_by_user}
"""
MEMBER_HEADING = re.compile(
    r'(<h2 id="[\w.]*?(\w+\.)\w+" class="doc doc-heading">.*?doc-object-name[^>]*>)', re.DOTALL
)

ANY_TYPE = re.compile(r"\(<code>(?:<[^>]*>)?Any(?:</\w+>)?</code>(\)|,\s*)")


class Entry(NamedTuple):
    title: str
    item: object

    @property
    def section(self):
        return next(name for name, accepts in SECTIONS.items() if accepts(self.item))

    @property
    def path(self):
        return f"reference/{self.section.lower()}/{self.item.__name__}.md"


ENTRIES = [
    Entry(f"{prefix}.{name}", getattr(module, name))
    for prefix, module in [("ri", ri), ("ri.testing", riata.testing)]
    for name in sorted(module.__all__, key=str.lower)
    if not inspect.ismodule(getattr(module, name))
]
BY_SECTION = {name: [entry for entry in ENTRIES if entry.section == name] for name in SECTIONS}


def on_config(config):
    pages = next(part["Reference"] for part in config.nav if isinstance(part, dict) and "Reference" in part)
    pages += [{name: [entry.path for entry in entries]} for name, entries in BY_SECTION.items()]


def on_files(files, config):
    for entry in ENTRIES:
        # The methods of every loss or penalty stand once, on the page of its base class.
        is_part = entry.section in ("Losses", "Penalties") and entry.item not in (ri.Loss, ri.Penalty)
        page = PAGE.format(
            entry=entry, members="false" if is_part else "null", built_by_user=entry.section != "Results"
        )
        files.append(File.generated(config, entry.path, content=page))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    for name, entries in BY_SECTION.items():
        markdown += f"\n## {name}\n\n| Name | What it is |\n|---|---|\n"
        for entry in entries:
            summary = " ".join(inspect.getdoc(entry.item).split("\n\n")[0].split()).replace("|", "&#124;")
            markdown += f"| [`{entry.title}`]({entry.path}) | {summary} |\n"
    return markdown


def on_page_content(page_html, **_):
    """A method's heading names its class, so that a search for `fit.predict` finds it.

    A parameter's type is left out if it is `Any`, which tells the reader nothing.
    """
    page_html = ANY_TYPE.sub(lambda parameter: "" if parameter[1] == ")" else "(", page_html)
    return MEMBER_HEADING.sub(r"\1\2", page_html)
