"""Two independent PPO learners in RLlib, one in each seat. Needs ray[rllib] and torch.

To train on a Ray cluster, install coins-env on every node, set RAY_ADDRESS, and raise --runners.
"""

import argparse

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from coins_env import parallel_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=10, help="of 2000 beats each")
parser.add_argument("--runners", type=int, default=1, help="processes that play the games")
arguments = parser.parse_args()

ray.init(include_dashboard=False)
register_env("coins", lambda settings: ParallelPettingZooEnv(parallel_env(**settings)))
algorithm = (
    PPOConfig()
    .environment("coins", env_config={"variant": "standard"})
    .env_runners(num_env_runners=arguments.runners)
    .multi_agent(policies={"player_0", "player_1"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64]))
    .training(train_batch_size_per_learner=2000, num_epochs=3, gamma=1.0, lambda_=0.7, lr=1e-3)
    .debugging(seed=0)
    .build_algo()
)
try:
    for _ in range(arguments.rounds):
        scores = algorithm.train()["env_runners"]["agent_episode_returns_mean"]
        print(f"Mean scores: {scores['player_0']:.1f} and {scores['player_1']:.1f}")
finally:
    algorithm.stop()
    ray.shutdown()
