"""Surges and drops: how many events the fleet, each group and each busy key have, against what is usual for the time.

Shards count (`counting`), and the fleet stage judges the sums (`series`) and raises the alerts (`alerts`).
"""
