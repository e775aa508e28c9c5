"""Figures as pages and as text in the terminal."""
