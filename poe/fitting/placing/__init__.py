"""Placing items by their features."""
