"""The runner that needs no service: one process, files in, files out."""
