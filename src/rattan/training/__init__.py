"""Training: the loss, the update, the loop and what it records."""
