"""Choosing a solver, and the searches that are written once for all of them. Start at `dispatch`.

`separation` finds out that a loss has no minimum, with the help of `directions` and `recession`.
"""
