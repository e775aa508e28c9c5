"""Plumbing that all four packages share."""
