"""Measures comparison, registration and movement against known answers."""
