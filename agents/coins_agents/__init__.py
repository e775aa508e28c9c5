"""Who plays Coins: scripts, functions, learned weights and prompts, and the match between two."""

from coins_agents.agent import Agent
from coins_agents.games import play
from coins_agents.specs import load_policy

__all__ = ["Agent", "load_policy", "play"]
