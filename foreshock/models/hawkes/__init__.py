"""Hawkes processes, in which each event adds a decaying or delayed amount to the rates of other labels."""
