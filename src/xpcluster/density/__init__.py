"""Clustering by density: DBSCAN and HDBSCAN."""
