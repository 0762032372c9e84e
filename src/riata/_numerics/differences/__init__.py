"""Exact solvers for least squares with a penalty on differences, on plain arrays.

They know nothing of models, so that penalties (for their prox), fast paths and certificates can all use them.
"""
