"""Any policy as one seat's player in plain PettingZoo code."""

from typing import Any, Unpack

import coins_env
from coins_agents.llm.options import ModelKeywords
from coins_agents.llm.providers.provider import ModelFunction
from coins_agents.loading import load_policy
from coins_agents.specs import PolicyLike
from coins_env import CoinsError, Intent
from coins_env.faces.parallel import seat_of
from coins_env.support.files import AnyPath


class Agent:
    """`Agent("reciprocator", env, "player_1").act()` is that seat's action for the next step.

    `policy` and the options are as for `load_policy`. If the step plays that action, its source
    and say land in `env.replay()`, and its notes and memory come back in the next beat.
    """

    def __init__(
        self,
        policy: PolicyLike,
        env: Any,
        agent: str,
        *,
        model: str | ModelFunction | None = None,
        transcript: AnyPath | None = None,
        **options: Unpack[ModelKeywords],
    ) -> None:
        self._env = getattr(env, "unwrapped", env)
        if not isinstance(self._env, coins_env.parallel_env | coins_env.env):
            raise CoinsError("An Agent needs a coins_env.parallel_env() or env(), wrapped or not.")
        seat_of(agent)
        self.agent = agent
        self.policy = load_policy(policy, model=model, transcript=transcript, **options)

    def act(self) -> Intent:
        """The action to play for this seat in the next step."""
        intent: Intent = self._env.consult(self.agent, self.policy)
        return intent
