"""scikit-learn estimators: thin layers over Model."""

from riata.estimators.classifier import SparseClassifier
from riata.estimators.cox import SparseCox
from riata.estimators.regressor import SparseRegressor

__all__ = ["SparseClassifier", "SparseCox", "SparseRegressor"]
