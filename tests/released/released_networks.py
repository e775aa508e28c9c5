"""A user's network, as a stored run names it. A change to this file would refuse that run."""

from torch import nn


class Elman(nn.Module):
    state_size = 3

    def __init__(self, inputs, actions):
        super().__init__()
        self.recurrent = nn.RNN(inputs, self.state_size)
        self.head = nn.Linear(self.state_size, actions + 1)

    def forward(self, observations, state):
        features, state = self.recurrent(observations, state[None])
        outputs = self.head(features)
        return outputs[..., :-1], outputs[..., -1], state[0]
