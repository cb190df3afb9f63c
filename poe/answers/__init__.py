"""Comparisons, the questions behind their rows, names, and the one splitter."""
