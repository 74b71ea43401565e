"""Evaluation of the splitting of merged CBCT labels."""
