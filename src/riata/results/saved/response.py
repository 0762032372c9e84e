"""From a linear predictor to a mean or a class."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.losses.base import Loss
from riata.losses.elementary import softmax_slope
from riata.losses.links import LINKS
from riata.losses.ordinal import class_chances
from riata.losses.signal import SquaredSum
from riata.results.saved.document import Field
from riata.results.saved.labels import describe_classes, load_classes


def _softmax(eta: Array) -> Array:
    return softmax_slope(eta, np.ones(len(eta)), np.zeros(eta.shape[::-1]))


# The inverse of each link. The names are those of the file.
INVERSES: dict[str, Callable[[Array], Array]] = {
    "identity": np.asarray,
    "log": np.exp,
    "logit": LINKS["logit"].chance,
    "probit": LINKS["probit"].chance,
    "cloglog": LINKS["cloglog"].chance,
    "cauchit": LINKS["cauchit"].chance,
    "multinomial_logit": _softmax,
}
CUMULATIVE = "cumulative_logit"
PARAMETERS = ("theta", "zero_probability", "power")  # of a family, kept for the reader's information
# Where a loss's own functions are compared with those above: far into both tails, and closely around 0.
PROBES = np.concatenate(
    [-np.geomspace(800, 1e-12, 200), [0.0], np.geomspace(1e-12, 800, 200), np.arange(-8, 8, 0.07)]
)


@dataclass(frozen=True, eq=False)
class Response:
    """As much of a loss as predicts. A `link` or `rule` of None is a user's own, which a file cannot hold."""

    outputs: tuple[int, ...]
    link: str | None = None
    factor: float = 1.0  # multiplies the mean
    thresholds: Array | None = None
    classes: Array | None = None
    rule: str | None = (
        None  # the class is the second "above_cutoff", or has the "largest_link" or "largest_mean"
    )
    cutoff: float = 0.0
    needs_offset: bool = False
    offset_centre: float = 0.0

    def mean(self, eta: Array) -> Array:
        if self.link is None:
            raise ValueError(
                "this model's loss has a mean of its own, and a saved file holds no code: "
                "predict with kind='link', and apply that function to the result"
            )
        if self.thresholds is not None:
            return class_chances(self.thresholds, eta)
        mean = INVERSES[self.link](eta)
        return mean if self.factor == 1 else self.factor * mean

    def classify(self, eta: Array) -> Array:
        if self.classes is None or self.rule is None:
            raise ValueError(
                "kind='class' needs a model that was saved with one of riata's classification losses"
            )
        if self.rule == "above_cutoff":
            return self.classes[(eta > self.cutoff).astype(np.intp)]
        return self.classes[(eta if self.rule == "largest_link" else self.mean(eta)).argmax(axis=-1)]

    def read_offset(self, offset: Any, n: int) -> Array:
        return Loss.read_offset(self, offset, n) - self.offset_centre  # type: ignore[arg-type]


def describe_response(loss: Loss) -> dict[str, Any]:
    """The link is told by what the loss computes, so a user's loss with a usual link is saved whole."""
    etas = (
        PROBES
        if not loss.outputs
        else np.column_stack([np.roll(PROBES, 37 * k) for k in range(*loss.outputs)])
    )
    plain = Response(loss.outputs, classes=loss.classes)
    found = _first_alike(loss.mean, _links(plain, loss), Response.mean, etas) or plain
    if found.link is None:
        warnings.warn(
            f"{type(loss).__name__} has a mean of its own, and a saved file holds no code: "
            "the loaded model will predict only with kind='link'",
            UserWarning,
            stacklevel=2,
        )
    if loss.classes is not None:
        found = _first_alike(loss.classify, _rules(found), Response.classify, etas) or found
    values = {name: getattr(loss, name, None) for name in PARAMETERS}
    return {
        "family": "Gaussian" if type(loss) is SquaredSum else type(loss).__name__,
        "parameters": {
            name: value for name, value in values.items() if isinstance(value, float) and np.isfinite(value)
        },
        "outputs": loss.output_names if loss.outputs else None,
        "link": found.link,
        "factor": found.factor,
        "thresholds": None if found.thresholds is None else found.thresholds.tolist(),
        "classes": None if loss.classes is None else describe_classes(loss.classes),
        "class_rule": found.rule,
        "cutoff": found.cutoff,
        "needs_offset": loss.offset is not None,
        "offset_centre": float(getattr(loss, "offset_centre", 0.0)),
    }


def _links(plain: Response, loss: Loss) -> Iterator[Response]:
    if (thresholds := getattr(loss, "thresholds", None)) is not None:
        yield replace(plain, link=CUMULATIVE, thresholds=thresholds)
    if (share := getattr(loss, "zero_probability", None)) is not None:
        yield replace(plain, link="log", factor=float(1 - share))
    yield from (replace(plain, link=link) for link in INVERSES)


def _rules(response: Response) -> Iterator[Response]:
    if response.thresholds is not None:
        yield replace(response, rule="largest_mean")
    elif response.outputs:
        yield replace(response, rule="largest_link")
    else:
        cutoff = float(LINKS[response.link].quantile(0.5)) if response.link in LINKS else 0.0
        yield replace(response, rule="above_cutoff", cutoff=cutoff)


def _first_alike(own: Any, candidates: Iterator[Response], method: Any, etas: Array) -> Response | None:
    """The first candidate whose `method` gives the very values that the function `own` does."""
    for candidate in candidates:
        # A user's function may need its training rows, and a candidate may not suit the shape.
        with suppress(ValueError, IndexError, TypeError), np.errstate(all="ignore"):
            if np.array_equal(own(etas), method(candidate, etas)):
                return candidate
    return None


def load_response(field: Field) -> Response:
    outputs = () if field["outputs"].is_null else (len(field["outputs"].listed(minimum=1)),)
    link = None if field["link"].is_null else field["link"].choice([*INVERSES, CUMULATIVE])
    if link == (CUMULATIVE if outputs else "multinomial_logit"):
        field["link"].refuse("one that suits the number of outputs")
    thresholds = None
    if link == CUMULATIVE:
        thresholds = field["thresholds"].numbers(minimum=1)
        if (thresholds[1:] < thresholds[:-1]).any():
            field["thresholds"].refuse("in order")
    counts = {"largest_link": outputs[0]} if outputs else {"above_cutoff": 2}
    if thresholds is not None:
        counts = {"largest_mean": len(thresholds) + 1}
    rule = None if field["class_rule"].is_null else field["class_rule"].choice(counts)
    has_classes = rule is not None or not field["classes"].is_null
    return Response(
        outputs,
        link,
        field["factor"].number(),
        thresholds,
        load_classes(field["classes"], counts[rule] if rule else None) if has_classes else None,
        rule,
        field["cutoff"].number(),
        field["needs_offset"].flag(),
        field["offset_centre"].number(),
    )
