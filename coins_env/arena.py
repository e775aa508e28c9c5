"""The room and its two seats, as anyone may know them. Pairs are by seat."""

SIDE = 7  # x and y run from 1 to this
DIRECTIONS = ("north", "east", "south", "west")
ALIASES = ("Copper", "Cobalt")
COLOURS = ("copper", "cobalt")
PAINT = ("#e0523a", "#3f7cc4")
