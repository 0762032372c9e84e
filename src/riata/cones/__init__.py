"""Any cvxpy problem, solved to rounding: compiled once, rescaled, solved, then polished by Newton's method."""
