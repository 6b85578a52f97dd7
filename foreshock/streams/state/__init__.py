"""What a shard keeps for each key, and the order in which events reach it."""
