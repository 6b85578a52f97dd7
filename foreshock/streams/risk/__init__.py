"""Estimators of the chance that a target label comes within a horizon, and how they are learned and scored."""
