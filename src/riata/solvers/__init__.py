"""The solvers, and the searches that are written once for all of them. Start at `dispatch`."""
