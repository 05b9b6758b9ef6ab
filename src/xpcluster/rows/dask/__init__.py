"""Rows as the chunks of a Dask array, on a cluster or under Dask's local scheduler."""
