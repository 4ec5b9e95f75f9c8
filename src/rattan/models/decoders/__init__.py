"""Decoders: from annotations and the target so far to the next token's features."""
