"""Carry inputs to shards and records to sinks: `embedded` for files, `kafka` for topics."""
