"""PPO in Tianshou's stock trainer, against `honest`. Needs tianshou 2.1."""

import argparse

import gymnasium
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import coins_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20_000)
arguments = parser.parse_args()


def make() -> gymnasium.Env:
    # Tianshou stores infos as columns of numbers, so every step must have the same keys.
    return gymnasium.make("Coins-v0", opponent="honest", numeric_infos=True)


def body() -> Net:
    return Net(state_shape=make().observation_space.shape, hidden_sizes=[64, 64])


def mean_score() -> float:
    games = Collector(algorithm, DummyVectorEnv([make] * 8))
    games.reset()
    return float(games.collect(n_episode=200).returns.mean())


torch.manual_seed(0)
envs = DummyVectorEnv([make] * 16)
actor = DiscreteActor(
    preprocess_net=body(), action_shape=len(coins_env.Intent), softmax_output=False
)
algorithm = PPO(
    policy=DiscreteActorPolicy(actor=actor, action_space=make().action_space),
    critic=DiscreteCritic(preprocess_net=body()),
    optim=AdamOptimizerFactory(lr=2e-3),
    gamma=1.0,
    gae_lambda=0.7,
)
print(f"Mean score before: {mean_score():.1f}")
algorithm.run_training(
    OnPolicyTrainerParams(
        training_collector=Collector(algorithm, envs, VectorReplayBuffer(1024, len(envs))),
        max_epochs=1,
        epoch_num_steps=arguments.steps,
        collection_step_num_env_steps=1024,
        batch_size=256,
        update_step_num_repetitions=3,
        show_progress=False,
        verbose=False,
    )
)
print(f"Mean score after: {mean_score():.1f}")
