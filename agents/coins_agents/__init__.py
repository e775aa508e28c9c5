"""Who plays Coins: scripts, functions, learned weights and prompts, and the games between them."""

from coins_agents.agent import Agent
from coins_agents.classic import load_classic_policy
from coins_agents.games import play, play_many
from coins_agents.loading import load_policy
from coins_agents.planning import InformedPlanner, Planner

__all__ = [
    "Agent",
    "InformedPlanner",
    "Planner",
    "load_classic_policy",
    "load_policy",
    "play",
    "play_many",
]
