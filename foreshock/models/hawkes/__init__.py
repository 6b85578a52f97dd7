"""Hawkes models: every event adds to the rates of the labels that it excites. Start at `model`."""
