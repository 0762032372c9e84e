"""The reference: each problem solved through cvxpy, then polished to exact zeros."""
