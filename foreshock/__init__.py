"""Alerts, forecasts, failure risk and dependency graphs from streams of events."""
