"""The reply store, prices and a run's budget."""
