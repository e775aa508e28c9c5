"""`coins play`: a game told in the terminal, where a person may take a seat."""
