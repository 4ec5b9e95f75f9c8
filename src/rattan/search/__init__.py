"""Finding translations: greedy search, sampling, beam search and the translator."""
