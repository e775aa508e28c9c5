"""A hosted game: the server that seats two remote players, and the player."""
