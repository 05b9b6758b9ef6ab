"""Kernels that fuse a whole loop. Each stands in for a named portable function, and a test holds it to that."""
