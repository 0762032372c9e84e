"""What a model returns: plain data, with views."""
