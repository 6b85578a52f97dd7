"""The shard stage: one type of input, one `apply`, and no I/O or clock."""
