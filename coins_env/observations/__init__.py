"""The two encodings of what a seat sees: floats for learners, and JSON for everyone else."""
