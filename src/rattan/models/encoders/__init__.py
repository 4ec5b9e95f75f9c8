"""Encoders: from embedded source tokens to annotations."""
