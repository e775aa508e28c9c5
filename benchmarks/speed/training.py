"""PPO on our VecEnv beside the same PPO through SuperSuit, and the environment's share of each.

The contenders take turns, a round of the default recipe at a time, on one thread.
"""

import statistics
import time
from typing import Any

ROUNDS = 15
SHARE_TARGET = 0.10


class Contender:
    """The default recipe's learner, with a stopwatch around its environment's `step`."""

    def __init__(self, label: str, opponents: Any = None, env: Any = None) -> None:
        from coins_training.recipe import read_recipe
        from coins_training.sb3.learner import Learner

        self.label, self.learner = label, Learner(read_recipe("default"), opponents)
        if env is not None:
            self.learner.model.set_env(env)
        self.rates: list[float] = []
        self.shares: list[float] = []
        self._inside = 0.0
        timed: Any = self.learner.model.env
        self._step, timed.step = timed.step, self._timed_step
        self.learner.learn_round()  # to warm up

    def _timed_step(self, actions: Any) -> Any:
        start = time.process_time()
        result = self._step(actions)
        self._inside += time.process_time() - start
        return result

    def time_round(self) -> None:
        self._inside, start = 0.0, time.process_time()
        self.learner.learn_round()
        seconds = time.process_time() - start
        self.rates.append(self.learner.recipe.round_steps / seconds)
        self.shares.append(self._inside / seconds)


def training() -> None:
    import supersuit

    from coins_env import parallel_env

    pool = Contender("PPO on CoinsVecEnv, against the baselines")
    ours = Contender("PPO on CoinsVecEnv, self-play", "self")
    seats = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    rooms = ours.learner.recipe.envs // 2
    wrapped = supersuit.concat_vec_envs_v1(seats, rooms, base_class="stable_baselines3")
    peer = Contender("PPO on parallel_env through SuperSuit, self-play", env=wrapped)
    for _ in range(ROUNDS):
        for contender in (pool, ours, peer):
            contender.time_round()
    for contender in (pool, ours, peer):
        rate, share = statistics.median(contender.rates), statistics.median(contender.shares)
        print(f"{contender.label}: {rate:,.0f} steps/s, {share:.1%} of it in the environment")
    ratio = statistics.median(a / b for a, b in zip(ours.rates, peer.rates, strict=True))
    worst = max(statistics.median(contender.shares) for contender in (pool, ours))
    verdict = "met" if worst < SHARE_TARGET else "MISSED"
    print(f"  {ratio:.2f}x in self-play; target share under {SHARE_TARGET:.0%} {verdict}\n")


if __name__ == "__main__":
    training()
