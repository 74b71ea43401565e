"""The steps of each job in Slicer's process: what is sent to the worker, and how its responses enter the scene."""
