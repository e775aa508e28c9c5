"""Stable-Baselines3 on CoinsVecEnv, its fastest way into the game. Needs the `train` extra."""

import argparse

from stable_baselines3 import PPO

from coins_agents import play
from coins_training import CoinsVecEnv, export

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=500_000)
parser.add_argument("--out", default="reciprocated.npz", help="where to save the weights")
arguments = parser.parse_args()

env = CoinsVecEnv(256, {"reciprocator": 3, "tit-for-tat": 1})
model = PPO(
    "MlpPolicy", env, n_steps=16, batch_size=512, n_epochs=3, gamma=1, learning_rate=2e-3, seed=0
)
model.learn(arguments.steps)
export(model, arguments.out)

scores = [
    play(f"learned:{arguments.out}", "reciprocator", seed=seed)["results"]["scores"][0]
    for seed in range(20)
]
print(f"Mean score against reciprocator: {sum(scores) / len(scores):.1f}")
