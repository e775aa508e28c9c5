"""An algorithm and a network such as a researcher would write."""

import copy

import numpy as np
import torch
from torch import nn

from coins_training.native import PPO


class Anchored(PPO):
    """PPO on noisy Monte Carlo advantages, held near a slowly moving copy of itself."""

    pull = 0.5

    def __init__(self, recipe, network):
        super().__init__(recipe, network)
        self.anchor = copy.deepcopy(network).requires_grad_(False)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.optimizer = torch.optim.RMSprop([*network.parameters(), self.log_scale])
        self.baselines = []

    def advantages(self, rollout):
        returns = rollout.rewards.clone()
        for time in reversed(range(len(returns) - 1)):
            returns[time] += ~rollout.dones[time] * returns[time + 1]
        self.baselines.append(np.float32(returns.mean()))
        self.smoothed = 0.9 * getattr(self, "smoothed", 0) + 0.1 * returns.numpy()
        rollout.extras["smoothed"] = torch.from_numpy(self.smoothed)
        for slow, fast in zip(self.anchor.parameters(), self.network.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.1)
        noise = torch.randn(returns.shape) + np.random.normal() + self.random.normal()
        return returns - np.mean(self.baselines) + 0.01 * noise

    def loss(self, batch):
        pairs = zip(self.anchor.parameters(), self.network.parameters(), strict=True)
        distance = sum((slow - fast).square().sum() for slow, fast in pairs)
        miss = (self.predict(batch).values - batch.extras["smoothed"]).square().mean()
        self.metrics["distance"] = distance
        return super().loss(batch) + self.pull * distance + self.log_scale.exp() * miss


class LSTM(nn.Module):
    state_size = 2 * 6

    def __init__(self, inputs, actions):
        super().__init__()
        self.lstm = nn.LSTM(inputs, 6)
        self.dropout = nn.Dropout(0.1)
        self.actor = nn.Linear(6, actions)
        self.critic = nn.Linear(6, 1)

    def forward(self, observations, state):
        hidden, cell = state[None].chunk(2, dim=-1)
        features, (hidden, cell) = self.lstm(observations, (hidden, cell))
        features = self.dropout(features)
        return self.actor(features), self.critic(features), torch.cat([hidden[0], cell[0]], dim=-1)


class TwoTowers(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(inputs, 40), nn.GELU(), nn.Linear(40, actions))
        self.critic = nn.Linear(inputs, 1)

    def forward(self, observations):
        return self.actor(observations), self.critic(observations)[:, 0]
