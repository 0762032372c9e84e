"""Matrices of predictors, however stored, behind one interface."""
