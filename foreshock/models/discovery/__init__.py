"""Finds the graph of which labels' pasts change which labels' rates, and answers questions about it."""
