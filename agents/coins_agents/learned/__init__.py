"""Policies from trained weights: those that ship, files, and Stable-Baselines3 models."""

import functools
from dataclasses import replace

from coins_agents.learned.network import Network
from coins_agents.learned.sb3 import from_sb3, is_sb3_model
from coins_agents.learned.weights import SHIPPED, load, save, shipped_file

__all__ = ["SHIPPED", "Network", "from_sb3", "is_sb3_model", "load", "save", "shipped"]


@functools.cache
def shipped(name: str) -> Network:
    """Return the shipped agent of this name, which `coins train --recipe NAME` produced.

    `aligned` plays its distribution, which is what it was trained to cooperate with.
    """
    return replace(load(shipped_file(name)), sampled=name == "aligned")
