"""Policies that search: they try each intent in forks of the room before they choose."""

from coins_agents.planning.planner import InformedPlanner, Planner

__all__ = ["InformedPlanner", "Planner"]
