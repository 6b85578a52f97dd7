"""Local time and weekly cycles, for every family of models."""
