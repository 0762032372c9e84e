"""Certificates of signals, a file each. They read a point and the problem's data, and call no solver."""
