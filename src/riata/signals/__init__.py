"""The problems of signals, a file each: how it is solved exactly, and how that answer is checked."""
