"""Time and peak memory of every feature: `python -m training.benchmark`."""
