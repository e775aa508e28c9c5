"""Time several contenders, and print their speeds.

They take turns in short rounds, so that a busy machine slows all of them alike.
"""

import statistics
import time
from collections.abc import Callable

Work = Callable[[], int]  # does a round's work and returns how many steps that was

ROUNDS = 31


def race(
    contenders: dict[str, Work],
    rounds: int = ROUNDS,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, list[float]]:
    """Run the contenders in turns, and return each one's steps a second in each round.

    One more round comes first, to warm up, and is not counted.
    """
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, work in contenders.items():
            start = clock()
            steps = work()
            rates[name].append(steps / (clock() - start))
    return {name: own[1:] for name, own in rates.items()}


def show(rates: dict[str, list[float]], unit: str) -> None:
    """Print each contender's median rate, and its median ratio to the last one's, by round."""
    *ours, peer = rates
    for name in ours:
        ratios = [own / other for own, other in zip(rates[name], rates[peer], strict=True)]
        low, ratio, high = statistics.quantiles(ratios, n=4)
        rate = f"{statistics.median(rates[name]):,.0f} {unit}/s"
        print(f"{name}: {rate}, {ratio:.2f}x (quartiles {low:.2f} to {high:.2f})")
    print(f"{peer}: {statistics.median(rates[peer]):,.0f} {unit}/s\n", flush=True)
