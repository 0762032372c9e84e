"""An MkDocs hook that typesets formulas as MathML, which a browser draws with no script and no download."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<span class="arithmatex">\\\((.*?)\\\)</span>([.,:;]?)', re.DOTALL)
DISPLAYED = re.compile(r'<div class="arithmatex">\\\[(.*?)\\\]</div>', re.DOTALL)
MAX_UNBROKEN = 36  # characters of LaTeX; a longer formula may not fit on a phone
# The objective in a docstring is an indented block of plain text. These rules, in order, make it LaTeX.
OBJECTIVE = re.compile(
    r'<div class="[^"]*highlight"><pre><span></span><code>(minimise .*?)</code></pre></div>', re.DOTALL
)
PLAIN_TO_LATEX = {
    r"_\((.*?)\)": r"_{\1}",
    r"\bb0_(\w)": r"b_{0\1}",
    r"\bb0\b": "b_0",
    r"\blam\b": "lambda",
    r"\b(lambda|gamma|sum|min|max|log)(?![a-z])": r"\\\1",
    r"(?<![\\\w])( ?[a-z]{2,}(?:[ -][a-z]{2,})* ?)": r"\\text{\1}",
    r"\|\|": r"\\|",
    r"<=": r"\\le",
    r">=": r"\\ge",
    r"\.\.\.": r"\\dots",
    r" \* ": r" \\cdot ",
}


def on_page_content(page_html, **_):
    page_html = OBJECTIVE.sub(lambda block: objective(html.unescape(block[1])), page_html)
    page_html = DISPLAYED.sub(
        lambda block: f'<p class="formula">{breakable(html.unescape(block[1]))}</p>', page_html
    )
    return FORMULA.sub(lambda formula: breakable(html.unescape(formula[1]), formula[2]), page_html)


def objective(text):
    """The words of an objective stay text, and the symbols between them are typeset."""
    words = r"(\b(?:minimise|where|with|subject to|and|at most|of the|being non-zero|wherever the lasso at|has)\b)"
    lines = []
    for line in text.strip().splitlines():
        parts = [part.strip() for part in re.split(words, line)]
        typeset = [part if i % 2 else breakable(as_latex(part)) for i, part in enumerate(parts) if part]
        lines.append("&ensp;".join(typeset))
    return f'<p class="formula">{"<br>".join(lines)}</p>'


def as_latex(plain):
    for pattern, replacement in PLAIN_TO_LATEX.items():
        plain = re.sub(pattern, replacement, plain)
    return plain


def breakable(latex, punctuation=""):
    """Browsers never break a line inside MathML, so a long formula is cut after each + or = outside braces."""
    pieces = [""]
    for word in latex.split():
        pieces[-1] += word + " "
        if (
            word in ("+", "=")
            and len(latex) > MAX_UNBROKEN
            and pieces[-1].count("{") == pieces[-1].count("}")
        ):
            pieces.append("")
    *first, last = map(mathml, pieces)
    return "<wbr>".join([*first, f'<span style="white-space:nowrap">{last}{punctuation}</span>'])


def mathml(latex):
    """Bars and brackets keep their size: a browser would stretch them to the tallest part of the formula."""
    fixed = re.sub(
        r"<mo[^>]*>(&#x0007C;|&#x02016;|&#x0002F;)</mo>",
        r'<mo stretchy="false" lspace="0" rspace="0">\1</mo>',
        convert(latex),
    )
    return fixed.replace(' xmlns="http://www.w3.org/1998/Math/MathML" display="inline"', "")
