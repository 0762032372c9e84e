"""Penalties, a file each.

A `Penalty` is what users write, and holds no data. Given a model's layout it becomes `Term`s, which is what
solvers see. Terms that separate over coefficients or groups merge into plain arrays, `Blocks`.
"""
