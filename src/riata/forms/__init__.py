"""A Problem restated, for solvers and certificates alike.

It may become a cone program (`conic`), a linear program, ridge on a kernel's features (`kernel_machine`) or a
plain group lasso (`reduction`). `units` gives the scales to pose it in, and `exact` makes the zeros and ties
of a rounded answer exact.
"""
