"""Everything that touches the outside: sources, sinks, the store and metrics."""
