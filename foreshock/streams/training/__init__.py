"""Fitting and calibrating models, retraining them from snapshots, and backtests."""
