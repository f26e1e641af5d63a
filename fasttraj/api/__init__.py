"""The public functions that take a table of points and return a table."""
