"""Penalties, a file each. A penalty holds no data; given a model's layout, it becomes terms."""
