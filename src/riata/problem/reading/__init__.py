"""The recogniser: from a formula in cvxpy to the terms that riata solves quickly."""
