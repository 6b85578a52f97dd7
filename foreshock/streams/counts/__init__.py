"""The count feed: how many events each key, each group and the fleet will have, in total and by label.

A `Feed` keeps the clock, and a `Track` for each horizon. A track keeps a row for each `series`, from which cheap
`experts` guess. The model's `outlook` is one more guess. `mixing` weighs them, and learns from what then comes.
`subjects` has a shard's feed and the fleet stage's. Between rounds, `answering` gives counts on demand.
"""
