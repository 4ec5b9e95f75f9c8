"""The HTTP API, which is LibreTranslate's, and its web page."""
