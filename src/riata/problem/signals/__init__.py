"""The problems of signals, a file each: their data, and the units in which they are judged."""
