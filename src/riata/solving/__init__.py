"""Choosing a solver, and the searches that are written once for all of them."""
