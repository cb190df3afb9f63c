"""The four methods, on one small base."""
