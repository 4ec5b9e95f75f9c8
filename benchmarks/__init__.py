"""Measurements of Rattan beside its rivals. docs/speed.md says how to run them."""
