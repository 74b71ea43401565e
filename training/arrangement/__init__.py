"""The arrangement: norms, computed targets, TANet training and evaluation."""
