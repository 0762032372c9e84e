"""An MkDocs hook that typesets formulas as MathML, which a browser draws with no script and no download."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<span class="arithmatex">\\\((.*?)\\\)</span>([.,:;]?)', re.DOTALL)
DISPLAYED = re.compile(r'<div class="arithmatex">\\\[(.*?)\\\]</div>', re.DOTALL)
MAX_UNBROKEN = 36  # characters of LaTeX; a longer formula may not fit on a phone

# A formula in a docstring is an indented block of plain text, so that help() can show it.
PLAIN_FORMULA = re.compile(
    r'<div class="language-text highlight"><pre><span></span><code>(.*?)</code></pre></div>', re.DOTALL
)
# What stays outside the MathML: these phrases, and wide gaps.
PROSE = re.compile(
    r"(\b(?:minimise|where|with|subject to|and|if|else|at most|of the|being non-zero|wherever the lasso at"
    r"|has|product over event times|over the edges|over|subdifferential of|of)\b| {2,})"
)
# These rules, in order, make the rest LaTeX.
PLAIN_TO_LATEX = {
    r"([{}])": r"\\\1",
    r" \* ": r" \\cdot ",
    r"_\((.*?)\)": r"_{\1}",
    r"_([ijk])([ijk])\b": r"_{\1 \2}",
    r"\^(\w_\w)": r"^{\1}",
    r"\b([a-z])0_(\w)": r"\1_{0\2}",
    r"\b([a-z])0\b": r"\1_0",
    r"\bsqrt\((.*)\)": r"\\sqrt{\1}",
    r"\blam\b": "lambda",
    r"\b(lambda|gamma|delta|eta|theta|mu|pi|sigma|sum|min|max|log|exp)(?![a-z])": r"\\\1",
    r"(?<![\\\w])([a-z]{2,}(?:[ _][a-z]{2,})* ?)": r"\\text{\1}",
    r"(?<=[\w}]) (?=\\text|\\log|\\exp|\\max)": r" \\, ",
    r"(\\log|\\text\{mean\}_i) (?=[A-Za-z])": r"\1 \\, ",
    r"\|\|": r"\\|",
    r"<=": r"\\le",
    r">=": r"\\ge",
    r"\.\.\.": r"\\dots",
}


def on_page_content(page_html, page, **_):
    if page.file.src_uri.startswith("reference/"):
        page_html = PLAIN_FORMULA.sub(lambda block: from_docstring(html.unescape(block[1])), page_html)
    page_html = DISPLAYED.sub(
        lambda block: f'<p class="formula">{breakable(html.unescape(block[1]))}</p>', page_html
    )
    return FORMULA.sub(lambda formula: breakable(html.unescape(formula[1]), formula[2]), page_html)


def from_docstring(text):
    """The words of a plain formula stay text, and the symbols between them are typeset."""
    lines = []
    for line in text.strip().splitlines():
        parts = [part.strip() for part in PROSE.split(line)]
        typeset = [part if i % 2 else breakable(as_latex(part)) for i, part in enumerate(parts) if part]
        lines.append("&ensp;<wbr>".join(typeset))
    return f'<p class="formula">{"<br>".join(lines)}</p>'


def as_latex(plain):
    for pattern, replacement in PLAIN_TO_LATEX.items():
        plain = re.sub(pattern, replacement, plain)
    return plain


def breakable(latex, punctuation=""):
    """A browser never breaks a line inside MathML, so a long formula is cut before a sign outside braces."""
    pieces = [""]
    for word in latex.split():
        balanced = pieces[-1].count("{") == pieces[-1].count("}")
        if word in ("+", "-", "=") and pieces[-1] and balanced and len(latex) > MAX_UNBROKEN:
            pieces.append("{} ")  # so that the sign is spaced as one between two terms
        pieces[-1] += word + " "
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
