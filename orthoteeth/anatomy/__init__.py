"""Tooth numbers, dentitions, tooth frames and landmarks, and the arch."""
