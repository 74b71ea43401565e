"""File formats, and the assembly of input files into a dentition."""
