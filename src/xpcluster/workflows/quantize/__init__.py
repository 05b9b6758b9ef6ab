"""Colour quantisation, and the image files that it reads and writes."""
