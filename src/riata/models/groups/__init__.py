"""Regression with a penalty on groups of coefficients."""
