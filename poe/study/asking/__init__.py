"""The next questions to ask."""
