"""Hand-written cvxpy problems, solved on the fast path.

objective.py splits the objective into a loss of an affine map and the rest. match.py makes a model of them,
whose penalty and constraints `problem.reading` reads as it does any user's; signals.py does so for a signal.
loops.py merges constraints that were written entry by entry. cost.py refuses a model that cvxpy would solve
sooner, and solvable.py one that may have no solution. route.py checks the model against the problem and
solves it, and duals.py gives the constraints their multipliers. `import riata` loads only registration.py.
"""
