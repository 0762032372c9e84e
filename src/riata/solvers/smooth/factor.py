from riata.solvers.smooth.active_set import DAMPING  # noqa: F401
