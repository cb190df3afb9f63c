"""The parts of the model: a space, an observer, a noise law and a likelihood for each kind of question."""
