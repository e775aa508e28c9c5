"""Self-play PPO in TorchRL, with one network for both seats. Needs torchrl."""

import argparse

import torch
from tensordict.nn import TensorDictModule
from torch.distributions import Categorical
from torchrl.envs import ExplorationType, PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from coins_env import Intent, parallel_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=10, help="of 512 beats each")
arguments = parser.parse_args()

torch.manual_seed(0)
env = PettingZooWrapper(parallel_env(), categorical_actions=True, seed=0)


def network(outputs: int, key: str) -> TensorDictModule:
    size = env.observation_spec["player", "observation"].shape[-1]
    return TensorDictModule(MLP(size, outputs, num_cells=[64, 64]), ["observation"], [key])


actor = ProbabilisticActor(
    network(len(Intent), "logits"),
    ["logits"],
    distribution_class=Categorical,
    default_interaction_type=ExplorationType.RANDOM,
    return_log_prob=True,
)
critic = network(1, "state_value")
advantage = GAE(gamma=1.0, lmbda=0.7, value_network=critic)
loss = ClipPPOLoss(actor, critic, normalize_advantage=True)
optimizer = torch.optim.Adam(loss.parameters(), lr=2e-3)
# TorchRL keeps both seats in one group, "player", which the actor takes as a batch.
act = TensorDictModule(lambda seats: actor(seats), ["player"], ["player"])

for _ in range(arguments.rounds):
    with torch.no_grad():
        beats = env.rollout(512, act, break_when_any_done=False)
        seats = beats["player"].set("next", beats["next", "player"]).permute(1, 0)  # (seat, beat)
        batch = advantage(seats).reshape(-1)
    for _ in range(8):
        losses = loss(batch[torch.randperm(len(batch))[:256]])
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
        optimizer.step()
    share = (batch["action"] == Intent.TAKE_ANY).float().mean()
    print(f"Reward per beat: {batch['next', 'reward'].mean():.2f}, take_any: {share:.0%}")
