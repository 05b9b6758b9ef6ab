"""Reading files and data frames."""
