"""The command line. Commands import what is heavy only when they run."""
