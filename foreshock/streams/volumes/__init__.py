"""How many events the fleet, each group and each busy key have, against what is usual for the time.

Shards count (`counting`). The fleet stage gathers their counts (`volumes`), and holds each series of them against its
past (`series`), with the days and weeks that it has learned (`cycles`).
"""
