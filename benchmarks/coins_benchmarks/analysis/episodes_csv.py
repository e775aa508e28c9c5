"""`episodes.csv`: a row for each game."""

import csv
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from typing import Any

from coins_benchmarks.analysis.summary import flagged_names
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table
from coins_env.support.files import replacing

_COUNTS = ("pickups", "thefts", "truces")
_MODEL = ("decisions", "fallbacks", "requests", "input_tokens", "output_tokens", "latency_ms")


def write_episodes(path: Path, plan: Plan, table: Table) -> None:
    flagged = flagged_names(plan, table)
    by_seat = [
        f"{name}_{seat}" for name in (*_COUNTS, *_MODEL, "flagged", "dollars") for seat in (0, 1)
    ]
    header = ["seed", "policy_0", "policy_1", "score_0", "score_1", "beats", "reason", *by_seat]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for pairing, games in table.items():
            seated = [plan.players[index] for index in pairing]
            columns: list[Iterable[Any]] = [
                games.seeds.tolist(),
                *(repeat(_as_text(player.name)) for player in seated),
                *games.scores.T.tolist(),
                games.beats.tolist(),
                games.reasons,
                *(column for name in _COUNTS for column in getattr(games, name).T.tolist()),
                *(
                    [getattr(each, name) for each in tallies] if player.costs_money else repeat("")
                    for name in _MODEL
                    for player, tallies in zip(seated, games.tallies.T, strict=True)
                ),
                *(repeat(int(player.name in flagged)) for player in seated),
                *(
                    [round(each.dollars, 8) if each.priced else "" for each in tallies]
                    if player.costs_money
                    else repeat("")
                    for player, tallies in zip(seated, games.tallies.T, strict=True)
                ),
            ]
            writer.writerows(zip(*columns, strict=False))


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name
