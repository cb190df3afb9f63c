"""Feature files and encoders."""
