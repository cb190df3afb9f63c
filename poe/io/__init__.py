"""Files: tables, study formats, features and saved models."""
