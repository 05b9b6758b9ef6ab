"""Spectral clustering on the neighbour graph."""
