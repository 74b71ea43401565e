"""Meshes, rigid motions, registration and distances, independent of teeth."""
