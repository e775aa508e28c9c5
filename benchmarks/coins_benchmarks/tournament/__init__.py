"""Who meets whom, playing those games, and the folder that keeps them."""
