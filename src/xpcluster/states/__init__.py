"""States over time."""
