"""Self-play through SuperSuit, as for any PettingZoo game. Needs `train` and supersuit."""

import argparse

import supersuit
from stable_baselines3 import PPO

from coins_agents import play
from coins_env import parallel_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200_000)
arguments = parser.parse_args()

seats = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
env = supersuit.concat_vec_envs_v1(seats, 32, base_class="stable_baselines3")
# No seed: SuperSuit's wrapper lacks the method that PPO(seed=…) calls.
model = PPO("MlpPolicy", env, n_steps=32, batch_size=256, n_epochs=3, gamma=1, learning_rate=2e-3)
model.learn(arguments.steps)

scores = [play(model, "honest", seed=seed)["results"]["scores"][0] for seed in range(20)]
print(f"Mean score against honest: {sum(scores) / len(scores):.1f}")
