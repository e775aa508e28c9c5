"""The environments, one for each API ("face") that training libraries use.

All play the same episode for one seed.
"""
