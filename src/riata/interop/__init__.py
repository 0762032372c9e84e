"""riata among other libraries: scikit-learn estimators, and hand-written cvxpy problems."""
