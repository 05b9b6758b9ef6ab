"""Standardisation and principal components."""
