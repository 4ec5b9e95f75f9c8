"""tensorflow/nmt's command line, as a mapping onto Rattan's settings."""
