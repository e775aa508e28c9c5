"""Figures from a study's finished games."""
