"""What an answer costs, for each kind of question."""
