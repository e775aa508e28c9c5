"""Writing `episodes.csv`, which has a row for each game.

`episodes.csv` has a row for each game, with `seed`, `beats` and `reason`. For each seat, with the
suffix `_0` or `_1`, it has `policy`, `score`, `pickups`, `thefts`, `truces` and `flagged`. For a
model it also has `decisions`, `fallbacks`, `requests`, `input_tokens`, `output_tokens`,
`latency_ms` and `dollars`.

A row counts the replies that its game used, shared or not, so these columns add up to more than was
paid. In all our CSV files, a text that starts like a spreadsheet formula gets a `'` in front.
"""

import csv
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from typing import Any

from coins_benchmarks.analysis.summary import flagged_names
from coins_benchmarks.study.entrants import Entrant
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Games, Table
from coins_env.support.files import replacing
from coins_env.support.text import spreadsheet_text

_COUNTS = ("pickups", "thefts", "truces")
_MODEL_USE = ("decisions", "fallbacks", "requests", "input_tokens", "output_tokens", "latency_ms")
_BY_SEAT = (*_COUNTS, *_MODEL_USE, "flagged", "dollars")


def write_episodes(path: Path, plan: Plan, table: Table) -> None:
    """Write a CSV file with a row for each game in the table."""
    flagged = flagged_names(plan, table)
    header = ["seed", "policy_0", "policy_1", "score_0", "score_1", "beats", "reason"]
    header += [f"{name}_{seat}" for name in _BY_SEAT for seat in (0, 1)]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for pairing, games in table.items():
            players = plan.seated(pairing)
            seats = [_seat_columns(games, seat, players[seat], flagged) for seat in (0, 1)]
            columns: list[Iterable[Any]] = [
                games.seeds.tolist(),
                *(repeat(spreadsheet_text(player.name)) for player in players),
                *games.scores.T.tolist(),
                games.beats.tolist(),
                games.reasons,
                *(seat.get(name, repeat("")) for name in _BY_SEAT for seat in seats),
            ]
            writer.writerows(zip(*columns, strict=False))


def _seat_columns(
    games: Games, seat: int, player: Entrant, flagged: list[str]
) -> dict[str, Iterable[Any]]:
    """Return one seat's columns by name. Those on a model's use are absent if it has none."""
    columns = {name: getattr(games, name)[:, seat].tolist() for name in _COUNTS}
    columns["flagged"] = repeat(int(player.name in flagged))
    if player.costs_money:
        tallies = games.tallies[:, seat]
        columns |= {name: [getattr(tally, name) for tally in tallies] for name in _MODEL_USE}
        columns["dollars"] = [round(tally.dollars, 8) if tally.priced else "" for tally in tallies]
    return columns
