"""An MkDocs hook that ranks the pages for the search box: tasks first, under the words that readers use."""

# By the page's section in the navigation
BOOSTS = {"Common tasks": 2, "More models": 1.5, "Learning": 0.3, "Reference": 0.5, "The project": 0.5}
# What a reader may call a page's topic, where its title does not. Each counts as a word of the title.
KEYWORDS = {
    "lasso.md": "lasso l1 variable feature selection standardize regularization",
    "cross-validation.md": "cv tuning",
    "frames.md": "pandas polars dataframe one-hot dummy nan impute",
    "signals.md": "denoising changepoint change points",
    "inference.md": "confidence standard errors significance",
    "saving.md": "save load export deploy",
    "custom.md": "custom penalty",
    "losses.md": "glm outliers",
    "svm.md": "svm",
    "additive.md": "gam splines",
    "estimators.md": "sklearn",
}


def on_page_markdown(markdown, page, **_):
    if page.ancestors:
        page.meta.setdefault("search", {"boost": BOOSTS.get(page.ancestors[-1].title, 1)})
    if page.file.src_uri in KEYWORDS:
        page.meta["tags"] = KEYWORDS[page.file.src_uri].split()
    return markdown
