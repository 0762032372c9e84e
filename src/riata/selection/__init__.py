"""Choosing a model: cross-validation, resampling and information criteria."""
