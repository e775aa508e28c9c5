"""What a model is told, and how its reply is read. Nothing here uses a network or money."""
