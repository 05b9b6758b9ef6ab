"""K-means from a few rows at a time."""
