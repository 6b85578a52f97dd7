"""Cascade models for very many labels."""
