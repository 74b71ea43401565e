"""Whole jobs from files to an output folder, which the command line, batches and scripts all run."""
