"""From tables to answers: the layouts of studies, and how each is read."""
