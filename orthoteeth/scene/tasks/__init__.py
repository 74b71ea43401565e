"""Functions that run in the worker: they convert snapshots of nodes to a workflow's inputs, and its result to layers.

Slicer imports these modules too, so whatever needs PyTorch is imported on use.
"""
