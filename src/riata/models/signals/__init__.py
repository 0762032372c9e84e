"""Signals: models with a fitted value for each observation."""
