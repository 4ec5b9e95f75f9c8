"""The encoded corpus, and batches drawn from it."""
