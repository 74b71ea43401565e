"""Training and evaluation of the network that outlines teeth on panoramics."""
