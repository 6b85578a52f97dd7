"""Point-process mathematics: no I/O, no streams, no settings."""
