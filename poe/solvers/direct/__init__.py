"""Solvers that move the coordinates themselves."""
