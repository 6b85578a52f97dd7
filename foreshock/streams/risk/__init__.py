"""The chance of a target label within a horizon."""
