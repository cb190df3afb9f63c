"""Checks, safe writing and parallel work, which every layer uses."""
