"""The loss of the support vector machine."""

from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata.losses.labels import single_class, two_classes
from riata.losses.piecewise import PiecewiseLinear
from riata.losses.ranking import area_under_curve


class Hinge(PiecewiseLinear):
    """mean max(0, 1 - s eta), with s = +1 for the later of two labels and -1 for the other.

    The labels are in the order of a categorical y, or else sorted.
    It estimates no probabilities: `predict` gives the score eta, or with kind="class" the label.
    Cross-validation's "deviance" is twice the mean loss, and "hinge" is the mean loss.
    """

    formula = "mean max(0, 1 - s eta)"
    latex = r"\operatorname{mean}_i\, \max(0, 1 - s_i \eta_i)"
    measures = ("deviance", "hinge", "class", "misclassification", "auc")
    classes: Array

    def read_response(self, y: Any) -> Array:
        self.classes, codes = two_classes(y, "Hinge", "fit one model for each class or each pair")
        return frozen(2.0 * codes - 1)

    def validate(self) -> None:
        if (self.y == self.y[0]).all():
            raise single_class(self.classify(self.y[:1]).tolist()[0], len(self))

    def notes(self) -> list[str]:
        negative, positive = self.classes.tolist()
        return [f"A positive score stands for {positive!r}, and a negative one for {negative!r}."]

    def row_slopes(self) -> tuple[Array, Array]:
        return np.minimum(-self.y, 0.0), np.maximum(-self.y, 0.0)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return self.row_weights @ cp.pos(1 - cp.multiply(self.y, eta)), []

    @property
    def fold_strata(self) -> Array:
        return (self.y > 0).astype(np.intp)

    def classify(self, eta: Array) -> Array:
        return self.classes[(eta > 0).astype(np.intp)]

    def score(self, measure: str, eta: Array) -> Array:
        if measure == "auc":
            below, above = self.slopes
            return area_under_curve(eta, failures=above, successes=-below)
        if measure in ("class", "misclassification"):
            return ((eta > 0) != (self.y > 0)) @ self.row_weights
        return self.value(eta) if measure == "hinge" else super().score(measure, eta)
