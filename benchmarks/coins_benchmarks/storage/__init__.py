"""A study's folder: its manifest and its files of games."""
