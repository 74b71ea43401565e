"""Simulated inputs and reference metrics for the published figures.

The algorithms here are independent of the package's, so that an error in the package cannot hide in its own scores.
Only the `Mesh` container, its VTK conversion and the tooth order are shared. All lengths are in millimetres.
"""
