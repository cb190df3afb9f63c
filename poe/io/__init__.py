"""Reading studies, features and saved models."""
