"""A synthetic corpus, and a first model trained on it."""
