"""Internal. The report and the live page."""
