"""An MkDocs hook that shows the figure of each example that draws one, on pages marked `figures: true`.

The tests run every page's examples by the same means.
"""

import base64
import contextlib
import io
import re
from functools import cache

import matplotlib.pyplot as plt

# An example's output is the `text` block that follows it.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def run(example, namespace, filename):
    """What a match of EXAMPLE prints."""
    line = example.string.count("\n", 0, example.start(1))  # so that a traceback gives the page's line
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n" * line + example[1], filename, "exec"), namespace)
    return printed.getvalue()


def on_page_markdown(markdown, page, **_):
    return with_figures(markdown, page.file.src_uri) if page.meta.get("figures") else markdown


@cache  # so that `mkdocs serve` draws a page again only if it has changed
def with_figures(markdown, filename):
    plt.switch_backend("Agg")
    namespace = {"__name__": "__main__"}
    last_plot = markdown.rfind(".plot")

    def illustrated(example):
        if example.start() > last_plot:
            return example[0]
        earlier = set(plt.get_fignums())
        run(example, namespace, filename)
        return example[0] + "".join(image(plt.figure(n)) for n in plt.get_fignums() if n not in earlier)

    return EXAMPLE.sub(illustrated, markdown)


def image(figure):
    """The figure as HTML. It is then closed."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130, bbox_inches="tight")
    plt.close(figure)
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'\n<p class="figure"><img alt="The figure that this example draws" src="{source}"></p>\n'
