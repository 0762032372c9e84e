"""Losses, a file each. A loss holds the response."""
