"""Training, evaluation and benchmarks. Run each with `python -m training.<name>`."""
