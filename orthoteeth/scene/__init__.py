"""MRML to and from dentitions, the worker process and shared panel parts."""
