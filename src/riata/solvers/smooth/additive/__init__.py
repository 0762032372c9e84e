"""The fast path of additive models with kernel norms."""
