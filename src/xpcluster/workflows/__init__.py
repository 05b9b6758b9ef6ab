"""Whole jobs, put together from the estimators."""
