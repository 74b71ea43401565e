"""Whole tasks in memory: inputs and options to a result and its messages.

`orthoteeth.jobs` calls them with files and `orthoteeth.scene` with MRML nodes. PyTorch is imported only where a network
runs, because Slicer's own process imports these modules too.
"""
