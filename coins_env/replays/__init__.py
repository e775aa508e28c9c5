"""Recording an episode tick by tick, and reading and verifying the record."""
