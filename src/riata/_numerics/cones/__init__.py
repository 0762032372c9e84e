"""Any cvxpy problem, solved to rounding: compiled once, rescaled, solved and polished by Newton's method."""
