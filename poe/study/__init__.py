"""What can be learnt about a study, from one fit or from several."""
