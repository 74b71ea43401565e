"""Tooth arrangement: TANet, constrained refinement and staging."""
