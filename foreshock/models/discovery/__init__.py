"""Finding dependency graphs, and reasoning about them."""
