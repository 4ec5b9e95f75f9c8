"""From files to sentences, and from sentences to token ids and back."""
