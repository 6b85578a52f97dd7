"""How times are read: as numbers or dates, in which zone and year, and which cannot be believed."""
