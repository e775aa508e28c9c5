"""Policies from trained weights: the two that ship, files, and Stable-Baselines3 models."""

import functools
from dataclasses import replace
from pathlib import Path

from coins_agents.learned.network import Network
from coins_agents.learned.sb3 import from_sb3, is_sb3_model
from coins_agents.learned.weights import load, save

__all__ = ["SHIPPED", "Network", "from_sb3", "is_sb3_model", "load", "save", "shipped"]

SHIPPED = ("champion", "diplomat")


@functools.cache
def shipped(name: str) -> Network:
    """The weights that `coins train --recipe NAME` produced."""
    return replace(load(Path(__file__).with_name(f"{name}.npz")), name=name)
