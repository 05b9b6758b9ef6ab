"""Raw signals in time order, and the features of their windows."""
