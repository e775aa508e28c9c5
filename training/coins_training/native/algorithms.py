"""Three algorithms that differ from PPO in one method, to use or to copy."""

import torch
from torch import Tensor, nn

from coins_training.native.ppo import PPO
from coins_training.native.rollout import Rollout
from coins_training.recipe import NativeRecipe


class AdvantageAlignment(PPO):
    """Helps the other seat if the game has gone well so far, and else hurts it.

    From Duque et al., "Advantage Alignment Algorithms" (ICLR 2025). The advantage A(t) gains
    β · W(t) · B(t). B is the other seat's advantage, and W(t) sums d^(t − k) · A(k) over the
    game's steps k before t. In the cut form, each A(k) stops before t, so W sums past TD errors.
    """

    def __init__(self, recipe: NativeRecipe, network: nn.Module) -> None:
        super().__init__(recipe, network)
        self.past = torch.zeros(recipe.envs)  # W, in each seat's game
        self.reach = torch.ones(recipe.envs)  # the weight of the next TD error in W

    def advantages(self, rollout: Rollout) -> Tensor:
        """Return GAE plus the alignment term."""
        recipe = self.recipe
        td_errors = (rollout.td_errors - rollout.td_errors.mean()) / rollout.gae_std
        pasts = []
        for time, decay in enumerate(recipe.alignment_decay * ~rollout.dones):
            pasts.append(self.past)
            if recipe.alignment_form == "paper":
                self.past = decay * (self.past + rollout.gae[time])
            else:
                self.past = decay * (self.past + self.reach * td_errors[time])
                self.reach = 1 + decay * recipe.gamma * recipe.gae_lambda * self.reach
        return rollout.gae + recipe.alignment * torch.stack(pasts) * rollout.other_gae


class Prosocial(PPO):
    """Learns from its own reward plus `care`, by default 1, times the other seat's."""

    care = 1.0

    def rewards(self, rollout: Rollout) -> Tensor:
        return rollout.rewards + self.care * rollout.other_rewards


class InequityAverse(PPO):
    """Dislikes being behind or ahead in recent rewards, as in Hughes et al. (NeurIPS 2018).

    Its `settings` are `envy` (0.05), the cost in each step of a point behind, and `guilt` (0.3),
    that of a point ahead. `smoothing` (0.7) is how much of the lead is left after a step.
    """

    envy = 0.05
    guilt = 0.3
    smoothing = 0.7

    def __init__(self, recipe: NativeRecipe, network: nn.Module) -> None:
        super().__init__(recipe, network)
        self.lead = torch.zeros(recipe.envs)

    def rewards(self, rollout: Rollout) -> Tensor:
        """Return the rewards less the cost of the smoothed lead or lag."""
        costs = []
        for gap, done in zip(rollout.rewards - rollout.other_rewards, rollout.dones, strict=True):
            lead = self.smoothing * self.lead + gap
            costs.append(self.envy * (-lead).relu() + self.guilt * lead.relu())
            self.lead = lead * ~done
        return rollout.rewards - torch.stack(costs)
