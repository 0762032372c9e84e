"""The named models, a few lines each."""
