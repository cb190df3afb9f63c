"""How distances become an answer: a small file for each kind of question."""
