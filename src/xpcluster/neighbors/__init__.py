"""Exact nearest neighbours, and their graphs."""
