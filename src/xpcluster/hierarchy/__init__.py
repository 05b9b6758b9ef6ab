"""Trees of clusters: merging rows from the bottom up, and splitting them from the top down."""
