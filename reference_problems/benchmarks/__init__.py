"""riata beside its peers: `python -m reference_problems.benchmarks --help`."""
