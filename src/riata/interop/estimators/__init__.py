"""scikit-learn estimators: thin layers over Model."""

from riata.interop.estimators.classifier import SparseClassifier
from riata.interop.estimators.cox import SparseCox
from riata.interop.estimators.regressor import SparseRegressor

__all__ = ["SparseClassifier", "SparseCox", "SparseRegressor"]
