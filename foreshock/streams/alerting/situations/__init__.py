"""Gathers related incidents into situations, so that one outage is one page."""
