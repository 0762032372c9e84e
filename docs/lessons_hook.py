"""An MkDocs hook that makes a page of each lesson, with every position of its controls computed now."""

import hashlib
import html
import importlib
import itertools
import json
import sys
from functools import cache
from inspect import cleandoc
from pathlib import Path

import markdown
from formulas_hook import FORMULA, mathml
from mkdocs.structure.files import File

LESSONS = Path(__file__).parents[1] / "reference_problems" / "teaching"
PAGE = """---
hide: [toc]
---

# {title}

<link rel="stylesheet" href="{folder}lesson.css">
<div class="lesson">
{introduction}
<form class="lesson-controls" autocomplete="off">{controls}</form>
<div class="lesson-scene" data-position="{start}">{scene}</div>
</div>
<script src="{folder}{name}/scenes.js"></script>
<script src="{folder}lesson.js"></script>

This page holds a few positions, computed beforehand. For all of them,
[run the lesson live](../teaching.md#live-lessons): it is `{name}.py`.
"""


def on_files(files, config):
    # A page at lessons/name/ is one level further from the pictures than one at lessons/name.html.
    folder = "../" if config.use_directory_urls else ""
    for notebook in sorted(LESSONS.glob("[0-9]*.py")):
        for path, content in lesson_files(notebook.stem, folder).items():
            files.append(File.generated(config, f"lessons/{path}", content=content))
    return files


@cache  # so that `mkdocs serve` computes each lesson once
def lesson_files(name, folder):
    """The text of a lesson's page, of its scenes and of their pictures, by path."""
    if str(LESSONS) not in sys.path:
        sys.path.append(str(LESSONS))
    lesson = importlib.import_module(name)
    files = {}

    def address(svg):
        path = f"{name}/{hashlib.sha256(svg.encode()).hexdigest()[:12]}.svg"
        files[path] = svg
        return folder + path

    # A scene's key is the index of each control's value, as the page's script reads them.
    positions = {key: list(control.on_page) or [control.start] for key, control in lesson.CONTROLS.items()}
    scenes = {}
    for chosen in itertools.product(*map(enumerate, positions.values())):
        indices, values = zip(*chosen, strict=True)
        scene = lesson.scene(**dict(zip(positions, values, strict=True)))
        scenes[",".join(map(str, indices))] = scene.pictures(address) + typeset(scene.markdown())

    start = ",".join(str(positions[key].index(control.start)) for key, control in lesson.CONTROLS.items())
    files[f"{name}/scenes.js"] = f"var lessonScenes = {json.dumps(scenes)};"
    files[f"{name}.md"] = PAGE.format(
        name=name,
        folder=folder,
        title=lesson.TITLE,
        introduction=typeset(cleandoc(lesson.INTRODUCTION)),
        controls="".join(map(control_html, lesson.CONTROLS.values())),
        start=start,
        scene=scenes[start],
    )
    return files


def typeset(text):
    """Markdown as HTML, with its formulas in MathML."""
    settings = {"pymdownx.arithmatex": {"generic": True}}
    page = markdown.markdown(text, extensions=list(settings), extension_configs=settings)
    unbroken = '<span style="white-space:nowrap">{}{}</span>'.format  # a formula keeps its punctuation
    return FORMULA.sub(lambda formula: unbroken(mathml(html.unescape(formula[1])), formula[2]), page)


def control_html(control):
    """A slider or a menu whose value is an index into the positions; or the one value of a fixed control."""
    label = html.escape(control.label)
    if not control.on_page:
        value = html.escape(str(control.start))
        return f'<label>{label}: <code>{value}</code> (fixed here)<input type="hidden" value="0"></label>'
    start = control.on_page.index(control.start)
    if isinstance(control.start, str):
        options = "".join(
            f'<option value="{i}"{" selected" * (i == start)}>{html.escape(value)}</option>'
            for i, value in enumerate(control.on_page)
        )
        return f"<label>{label} <select>{options}</select></label>"
    values = [f"{value:g}" for value in control.on_page]
    return (
        f'<label>{label} = <b>{values[start]}</b><input type="range" max="{len(values) - 1}" value="{start}"'
        f' aria-valuetext="{values[start]}" data-values="{" ".join(values)}"></label>'
    )
