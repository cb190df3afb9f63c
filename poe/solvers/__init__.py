"""Arrays in, arrays and a SolveReport out. Nothing here knows an item's name."""
