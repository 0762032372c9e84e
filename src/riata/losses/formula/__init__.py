"""A loss that is written in cvxpy, read into NumPy.

derivatives.py holds the nodes of an expression with their first two derivatives, and tree.py builds them from
cvxpy's. rows.py adds their entries up by row, kinks.py finds where a row's loss is not smooth, and least.py
finds its least value. reading.py decides from these what kind of loss it is.
"""
