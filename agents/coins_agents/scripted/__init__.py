"""Policies that are written as code: ours, and users' own functions."""
