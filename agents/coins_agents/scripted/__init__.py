"""Policies that are written as code: ours, and users' own functions."""

from coins_agents.planning import Planner
from coins_agents.scripted.partners import PARTNERS
from coins_env import Policy
from coins_env.baselines import BUILT_IN

SCRIPTED: dict[str, Policy] = {**BUILT_IN, **PARTNERS, "planner": Planner()}  # by name
