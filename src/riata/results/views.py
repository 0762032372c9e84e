"""Which attributes a fit has beyond those of every `Fit`.

Each view is a mixin that suits some models. A fit's class is its family's `Fit` with just the views that
apply, so `dir`, `hasattr`, `help` and completion show nothing that would only raise an error.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from riata.losses.cox import Cox
from riata.losses.hinge import Hinge
from riata.penalties.fused import TotalVariation
from riata.problem.declaration import Declaration
from riata.problem.predictor import Predictor
from riata.problem.signals.base import SignalProblem
from riata.results.group_views import GroupViews, LatentViews, has_groups, has_latent_parts
from riata.results.loss_views import ClassViews, CoxViews, ThetaViews, ThresholdViews, ZeroInflationViews
from riata.results.margin_views import MarginViews
from riata.results.signal_views import SegmentViews


class View(NamedTuple):
    mixin: type
    applies: Callable[[Any], bool]  # to a declaration
    models: str  # the same, in words


def _has_segments(declaration: Declaration) -> bool:
    problem = declaration.problem
    return isinstance(problem, SignalProblem) or any(isinstance(t, TotalVariation) for t in problem.terms)


VIEWS = (
    View(ClassViews, lambda model: model.loss.classes is not None, "a classification loss"),
    View(ThetaViews, lambda model: hasattr(model.loss, "theta"), "the loss NegativeBinomial"),
    View(
        ZeroInflationViews,
        lambda model: hasattr(model.loss, "zero_probability"),
        "the loss ZeroInflatedPoisson",
    ),
    View(ThresholdViews, lambda model: hasattr(model.loss, "thresholds"), "the loss Ordinal"),
    View(CoxViews, lambda model: isinstance(model.loss, Cox), "the loss Cox"),
    View(MarginViews, lambda model: isinstance(model.loss, Hinge), "the Hinge loss, as in svm"),
    View(LatentViews, has_latent_parts, "LatentOverlap, or Group with disjoint groups"),
    View(GroupViews, has_groups, "Group or LatentOverlap, and this one has no group penalty"),
    View(SegmentViews, _has_segments, "a Fused penalty, or a signal"),
)


def views_of(declaration: Declaration) -> tuple[type, ...]:
    """The mixins that apply to the fits of a model."""
    if isinstance(declaration, Predictor):
        return declaration.views
    return tuple(view.mixin for view in VIEWS if view.applies(declaration))


@cache
def with_views(family: type, mixins: tuple[type, ...]) -> type:
    """The subclass of `family`, under the same name, that has those views too."""
    if not mixins:
        return family
    saved = [name for part in (family, *mixins) for name in getattr(part, "saved", ())]
    own = {"__doc__": family.__doc__, "__module__": family.__module__, "saved": tuple(dict.fromkeys(saved))}
    return type(family.__name__, (family, *mixins), own)


def blank_fit(family: type, mixins: tuple[type, ...]) -> Any:
    """What a pickle fills in. It cannot find a class from `with_views` by name."""
    return object.__new__(with_views(family, mixins))


def models_with(attribute: str) -> str | None:
    """In words, the models whose fits have that attribute; None if no view offers it."""
    return next((view.models for view in VIEWS if attribute in vars(view.mixin)), None)
