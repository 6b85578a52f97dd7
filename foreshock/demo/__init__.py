"""The simulated fleet of `foreshock demo`."""
