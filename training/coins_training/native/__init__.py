"""PPO in plain torch. `ppo.py` is the algorithm, and `network.py` what it trains."""
