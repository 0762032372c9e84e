"""Hand-written cvxpy problems, solved on the fast path.

linear.py flattens a cvxpy expression, pieces.py sorts its atoms by kind, match.py finds the riata model that
they make, and route.py checks that model against the problem and solves it. registration.py is the only part
that `import riata` loads.
"""
