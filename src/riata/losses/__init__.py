"""Losses, a file each, named after the loss. A loss holds the response. `base` says what one provides.

The other files serve them. `curvature` has the Hessians, and `newton` and `bracket` the searches for a null
model. `labels`, `links` and `ranking` are for classes; `profiled` and `estimates` for counts with a parameter
of their own; `risk_sets`, `efron`, `nested_sums` and `cox_excess` for Cox. `elementary` has a vectorised
exp, and `rowless` makes the loss that a pickled result keeps.
"""
