"""Models for other runtimes, each with its tokeniser and an example that needs no PyTorch."""
