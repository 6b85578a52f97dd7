"""Keeps the serving model fresh: triggers, training from snapshots in a child process, and the gate."""
