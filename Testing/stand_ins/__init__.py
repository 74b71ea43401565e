"""What the modules need of desktop Slicer, which cannot be installed here: real MRML, and Qt behind a strict proxy."""
