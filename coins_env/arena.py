"""Constants of the room, its two seats and their display. Pairs are in the order of the seats."""

SIDE = 7  # x and y run from 1 to this
DIRECTIONS = ("north", "east", "south", "west")
ALIASES = ("Copper", "Cobalt")
COLOURS = ("copper", "cobalt")
PAINT = ("#e0523a", "#3f7cc4")
FPS = 24  # ticks a second, when a game is shown
