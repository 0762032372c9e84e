"""Choosing a model: cross-validation, resampling and the search for a best subset."""
