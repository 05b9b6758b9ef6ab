"""Checking an install: every family of operations, on small hard inputs, against float64 brute force."""
