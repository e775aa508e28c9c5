"""What the compiled code is built from: numba's decorators, bitboards and the memory layout."""
