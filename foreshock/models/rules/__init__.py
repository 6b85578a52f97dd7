"""Models whose dependencies can be read as rules."""
