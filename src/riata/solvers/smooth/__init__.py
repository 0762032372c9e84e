"""The specialised solvers."""
