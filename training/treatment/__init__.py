"""Measures the gum and the printable models on real cases."""
