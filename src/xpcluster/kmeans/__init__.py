"""K-means: starts, Lloyd's loop, and the estimator."""
