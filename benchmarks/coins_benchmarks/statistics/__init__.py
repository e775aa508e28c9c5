"""Estimates, intervals and tests, from arrays with a number for each seed."""
