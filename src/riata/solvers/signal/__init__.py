"""The exact solvers of signals."""
