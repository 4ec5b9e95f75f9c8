"""Trees: reading them, parsing text into them, and planning the order of their nodes."""
