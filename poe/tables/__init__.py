"""From a file's bytes to a table of cells, and from a table to CSV."""
