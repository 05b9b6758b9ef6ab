"""K-means for any distance, by gradient descent."""
