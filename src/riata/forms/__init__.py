"""A Problem restated for solvers and certificates: as a cone program, as a linear program, or in features.

`units` gives the scales in which those are posed, and `exact` the way back from their rounded answers.
"""
