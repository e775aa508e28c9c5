"""Helpers that all four packages share: errors, files, text, the terminal and the observer."""
