"""From events to records, in layers. Each package imports only those after it.

`runners`, `training`, `store`, `engine`, then `risk` and `alerting` side by side, and last `state`.
"""
