"""Pictures of a game: text, images, a window and a page. None of it knows the rules."""
