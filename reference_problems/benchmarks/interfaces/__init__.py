"""A survey of every model through every interface, to find the worst gaps in speed."""
