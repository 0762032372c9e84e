"""A smooth loss with a sum of norms of linear maps, by Newton's method along the path."""
