"""States that persist in time: windows, the search for the states, and the edges between them."""
