"""The papers' league on the classic game: every agent against every other, compared by method.

`league.csv` has `entrant`, `opponent`, `reward_per_step`, and the bounds `low` and `high` of its
95% interval. `league.png` shows the same.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement, product
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents import load_classic_policy
from coins_agents.classic import NAMES
from coins_benchmarks.analysis.figures import League
from coins_benchmarks.statistics import intervals
from coins_env import CoinsError, classic
from coins_env.classic.rules import check_size
from coins_env.seeds import check_seed
from coins_env.support.errors import check_int, require_extra
from coins_env.support.files import AnyPath, locked, replacing
from coins_env.support.observer import tracking
from coins_env.support.text import printable, spreadsheet_text

TABLE = "league.csv"
PICTURE = "league.png"
MAX_METHODS = 20
MAX_REWARDS = 50_000_000  # agents × agents × games, which are all held in memory
MAX_GAMES = 100_000

Source: TypeAlias = AnyPath | classic.Policy
Methods: TypeAlias = dict[str, list[classic.Policy]]  # each one's agents, by its name


def run_league(
    entrants: Iterable[Source] | Mapping[str, Source | Sequence[Source]],
    *,
    out: AnyPath,
    games: int = 2000,
    seed: int = 0,
    size: int | None = None,
) -> League:
    """Play a league on the classic game, write its table and picture to `out`, and return it.

    An entrant is a policy, a spec, or the folder of a run or a sweep. A dict names the methods,
    each with one entrant or a list of them. Every pair of agents plays on `games` seeds from `seed`
    on. The board's `size` is by default that of the trained agents, or else 3.
    """
    require_extra("train", "matplotlib")
    from coins_benchmarks.reports.league_picture import draw_league

    games = check_int("games", games, 1, MAX_GAMES)
    seeds = range(check_seed(seed, games), seed + games)
    methods, size = _enter(entrants, size)
    agents = [agent for own in methods.values() for agent in own]
    if len(agents) ** 2 * games > MAX_REWARDS:
        most = MAX_REWARDS // len(agents) ** 2
        raise CoinsError(f"A league of {len(agents)} agents may have up to {most:,} games a pair.")
    folder = Path(out).expanduser()
    with locked(folder, "league"):
        league = _compare_methods(methods, _play_all_pairs(agents, seeds, size))
        _write_table(league, folder / TABLE)
        draw_league(league, folder / PICTURE)
    return league


def _enter(
    entrants: Iterable[Source] | Mapping[str, Source | Sequence[Source]], size: int | None
) -> tuple[Methods, int]:
    """Load the entrants, and return them as methods with the size of board that all can play."""
    if isinstance(entrants, Mapping):
        named = [(str(name), _all_agents(given)) for name, given in entrants.items()]
    else:
        named = [method for source in _as_list(entrants) for method in _methods_in(source).items()]
    named = [(printable(name), agents) for name, agents in named]
    if not 0 < len(named) <= MAX_METHODS or not all(agents for _, agents in named):
        raise CoinsError(f"A league takes 1 to {MAX_METHODS} methods, each with an agent or more.")
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            raise CoinsError(f"Two entrants are named {name!r}: rename one of their folders.")
    sizes = (getattr(agent, "size", None) for _, agents in named for agent in agents)
    size = check_size(next(filter(None, sizes), 3) if size is None else size)
    return {name: [load_classic_policy(a, size) for a in agents] for name, agents in named}, size


def _as_list(given: Source | Iterable[Source]) -> list[Source]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _all_agents(given: Source | Sequence[Source]) -> list[classic.Policy]:
    """Return the agents of one entrant or of several, whatever methods they came from."""
    methods = (_methods_in(source) for source in _as_list(given))
    return [agent for each in methods for agents in each.values() for agent in agents]


def _methods_in(source: Source) -> Methods:
    """Return the methods of one entrant."""
    if isinstance(source, PathLike) or (isinstance(source, str) and _names_folder(source)):
        require_extra("train", "torch", "tensorboard", "tomli_w")
        from coins_training.api import load_methods

        folder = Path(source).expanduser()
        if not folder.is_dir():
            raise CoinsError(f"{source} is no folder of a run. For weights, give sampled:FILE.")
        return load_methods(folder)
    policy = load_classic_policy(source, size=None)
    return {policy.name: [policy]}


def _names_folder(text: str) -> bool:
    """Return whether an entrant is meant as a folder. A built-in name wins over a folder's."""
    if text.strip().lower() in NAMES:
        return False
    return Path(text).expanduser().is_dir() or ("/" in text and ":" not in text)


def _play_all_pairs(
    agents: Sequence[classic.Policy], seeds: range, size: int
) -> NDArray[np.float32]:
    """Return each agent's reward per step against each other: (agents, agents, seeds).

    The rules and the observation treat both seats alike, so a pair plays in one order only.
    """
    rewards = np.empty((len(agents), len(agents), len(seeds)), np.float32)
    pairs = list(combinations_with_replacement(range(len(agents)), 2))
    with tracking("Pairs", len(pairs)) as report:
        for done, (one, other) in enumerate(pairs):
            report(done)
            played = classic.play_many(agents[one], agents[other], seeds, size=size).reward_per_step
            if one == other:
                rewards[one, one] = played.mean(axis=1)
            else:
                rewards[one, other], rewards[other, one] = played.T
    return rewards


def _compare_methods(methods: Methods, rewards: NDArray[np.float32]) -> League:
    """Estimate each method's reward against each other, as a mean over all pairs of agents."""
    ends = np.cumsum([len(agents) for agents in methods.values()]).tolist()
    members = dict(zip(methods, map(range, [0, *ends], ends), strict=False))
    league: League = {name: {} for name in methods}
    for entrant, opponent in product(methods, methods):
        pairs = np.array(list(product(members[entrant], members[opponent])))
        by_pair = rewards[pairs[:, 0], pairs[:, 1]].astype(float)
        league[entrant][opponent] = intervals.mean(*intervals.average_pairs(pairs, by_pair))
    return league


def _write_table(league: League, path: Path) -> None:
    """Write a CSV file with a row for each entrant and opponent."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["entrant", "opponent", "reward_per_step", "low", "high"])
        for entrant, opponent in product(league, league):
            cell = league[entrant][opponent]
            figures = (cell["mean"], cell["low"], cell["high"])
            rounded = ["" if each is None else round(each, 5) for each in figures]
            writer.writerow([spreadsheet_text(entrant), spreadsheet_text(opponent), *rounded])
