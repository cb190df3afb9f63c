"""Figures. Each function draws on the matplotlib Axes that it is given, or on a new one, and returns it."""
