"""Numbered outlines of the teeth on a panoramic X-ray."""
