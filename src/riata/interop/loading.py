"""Opening a saved model or estimator."""

import os
from typing import Any

from riata.results.saved.document import DamagedFileError, read_document
from riata.results.saved.model import SavedModel

# What the libraries raise for a value of the right JSON type that means nothing, such as the date "x".
MEANINGLESS = (ValueError, TypeError, ArithmeticError, KeyError, RecursionError)


def load(path: Any) -> Any:
    """Open a file that `Fit.save` or an estimator's `save` wrote, in this release or any earlier one.

    Loading runs no code from the file. One that is damaged, or of a newer format, raises ValueError.

    Args:
        path: The file's name.

    Returns:
        A `SavedModel`, with `predict`, `coef`, `names` and `summary`; or the fitted estimator.

    Examples:
        >>> fit = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1]).fit(1.0)
        >>> fit.save("model.json")
        >>> ri.load("model.json").predict([[3, 5]]) == fit.predict([[3, 5]])
        array([ True])
    """
    refusal = f"{os.fspath(path)} is damaged, or is not a saved riata model"
    try:
        document = read_document(path)
    except DamagedFileError as error:
        raise ValueError(f"{refusal}: {error}") from None
    try:
        if "estimator" not in document.value:
            return SavedModel(document["model"])
        from riata.interop.estimators.saving import load_estimator

        return load_estimator(document["estimator"])
    except MEANINGLESS as error:
        raise ValueError(f"{refusal}: {error}") from None
