"""Neural point processes. Importing a module here imports torch."""
