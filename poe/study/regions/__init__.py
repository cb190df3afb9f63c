"""Confidence regions for the items' places."""
