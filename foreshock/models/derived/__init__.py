"""What follows from any model's intensities: waits, forecasts, simulation, likelihood and root causes."""
