"""The loss of the support vector machine."""

from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata.losses.labels import single_class, two_classes
from riata.losses.piecewise import PiecewiseLinear
from riata.losses.ranking import area_under_curve


class Hinge(PiecewiseLinear):
    """The loss of the support vector machine.

        mean_i max(0, 1 - s_i eta_i)

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. s_i is +1
    for the later of the two labels and -1 for the other.

    It estimates no probabilities: `predict` gives the score eta, or with kind="class" the label.
    Cross-validation's "deviance" is twice the mean loss, and "hinge" is the mean loss.

    Args:
        y: Any two labels: in the order of a categorical y, or else sorted.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = X[:, 0] > 0.3 * rng.standard_normal(60)
        >>> fit = ri.lasso(X, ri.Hinge(y)).fit(0.05)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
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
