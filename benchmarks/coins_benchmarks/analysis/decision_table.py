"""The table with a row for each decision of a study. It needs pandas.

The table has up to 20 million rows, from the finished games of a folder's last run. A value that
was never recorded is null. These are its columns:

- `entrant`, `opponent`, `seed`, `seat` and `beat` say which decision it is.
- `intent` is the move, and `hostile` is 1 if that allows theft.
- `source` is `llm`, `retry` or `fallback` for a model, and otherwise `scripted` or `external`.
- `reply_id` names the reply that was played, and `reply_uses` counts the rows that share it.
- `cost` is the dollars for all tries. Only the first row with a reply has it, and the others have
  0.
- `served_model` and `received_at` say which model answered, and when.
- `prompt`, `model` and `framing` are factors. So is each option that is a list, or in which the
  entrants differ. Different files of one name get a hash after it.
- `my_score`, `their_score`, `my_thefts` and `their_thefts` are the totals before the move.
- `my_last_thefts`, `their_last_thefts` and `my_last_intent` tell of the beat before.
- `my_coins` and `their_coins` count the coins on the floor. `could_be_last` says whether the game
  may end after this beat.
- `their_intent`, `pickups`, `thefts`, `stolen_from` and `reward` are what came of the beat.
- `final_score` is the seat's score at the end of the game.
- `tries`, `input_tokens`, `output_tokens`, `latency_ms` and `timeouts` describe the replies. They
  repeat in rows that share those.
- `p_take_mine` to `p_hold` are the intents' probabilities, if the server gave them. `p_unlisted` is
  that of the tokens which its lists left out. `p_other` is that of listed tokens which start no
  intent's name, or several. Together they add up to 1.
- `said` and `notes` are the order's texts. `talk` says whether the game had talk, and `heard` is
  what the other seat said in the beat before.

If a policy asks a model several times in a beat, its row adds up the costs, and names the last
reply.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coins_agents.llm.accounting import Decision
from coins_agents.llm.spending.store import ReplyStore
from coins_agents.llm.text.probabilities import OTHER, UNLISTED
from coins_agents.llm.transcript import with_origin
from coins_agents.planning.triggers import allows_theft
from coins_benchmarks.analysis.factors import factor_levels
from coins_benchmarks.storage.folder import REPLIES, StudyFolder, pairings_of
from coins_benchmarks.storage.game_files import Record
from coins_env import CoinsError, Config
from coins_env.engine.rooms import Rooms
from coins_env.intents import INTENT_NAMES

MAX_ROWS = 20_000_000
_BEATS_AT_ONCE = 20_000  # of a pairing's games, whose texts are all in memory meanwhile
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # compact, and what formula libraries expect
_PROBABILITIES = (*INTENT_NAMES, UNLISTED, OTHER)
# The columns that a seat's stored orders and replies give, with their types.
_REPLY_COLUMNS = {
    "source": _TEXT,
    "reply_id": _TEXT,
    "cost": "float64",
    "served_model": _TEXT,
    "received_at": _TEXT,
    "tries": "Int16",
    "timeouts": "Int16",
    "input_tokens": "Int32",
    "output_tokens": "Int32",
    "latency_ms": "Int32",
    **{f"p_{name}": "float64" for name in _PROBABILITIES},
    "said": _TEXT,
    "heard": _TEXT,
    "notes": _TEXT,
}
_FIRST_COLUMNS = ["entrant", "opponent", "seed", "seat", "beat", "intent"]
_FIRST_COLUMNS += ["source", "reply_id", "cost", "served_model"]

Columns: TypeAlias = dict[str, NDArray[Any]]
SeedRecords: TypeAlias = Sequence[tuple[int, Record]]  # games, each with the record that holds it


def decision_table(folder: StudyFolder, everyone: bool) -> pd.DataFrame:
    """Return a row for each decision in the last run's finished games.

    Unless it is for `everyone`, only the players that ask a model have rows.
    """
    run = folder.manifest
    current = {name: run.players[name] for name in [*run.entrants, *run.opponents]}
    wanted = {name for name, player in current.items() if everyone or player.asks_model}
    if not wanted:
        raise CoinsError(
            f"No player in {folder.path} asks a model. For the decisions of all players, give "
            "--everyone (in Python, everyone=True)."
        )
    pairings = [pair for pair in pairings_of(run.entrants, run.opponents) if wanted & set(pair)]
    seats = sum(name in wanted for pair in pairings for name in pair)
    if (fewest := seats * run.episodes * folder.config.min_beats) > MAX_ROWS:
        raise CoinsError(f"The table would have over {fewest:,} rows: the limit is {MAX_ROWS:,}.")
    with closing(ReplyStore(folder.path / REPLIES)) as store:
        replies = _ReplyColumns(store)
        parts = [
            _seat_rows(games, names, seat, folder.config_of(*names), replies)
            for names in pairings
            for games in _in_batches(folder.records(*names), folder.config)
            for seat in (0, 1)
            if names[seat] in wanted
        ]
    if not parts:
        raise CoinsError(f"{folder.path} holds no finished game of its last run.")
    table = pd.concat(parts, ignore_index=True)
    parts.clear()
    table["reply_uses"] = table.groupby("reply_id")["beat"].transform("size").astype("Int32")
    table["received_at"] = pd.to_datetime(table["received_at"], utc=True, format="ISO8601")
    factors = factor_levels(current)
    for factor, levels in factors.items():
        table[factor] = table["entrant"].map(levels)
    first = [*_FIRST_COLUMNS, *factors, "talk"]
    return table[first + [column for column in table if column not in first]]


def _in_batches(games: Iterator[tuple[int, Record]], config: Config) -> Iterator[SeedRecords]:
    """Yield the games in lists that are small enough to hold in memory."""
    while batch := list(islice(games, max(_BEATS_AT_ONCE // config.max_beats, 1))):
        yield batch


def _seat_rows(
    games: SeedRecords, names: tuple[str, str], seat: int, config: Config, replies: "_ReplyColumns"
) -> pd.DataFrame:
    """Return the rows of one seat in some of a pairing's games."""
    seeds = np.array([seed for seed, _ in games])
    intents = np.stack([record.intents[seed - record.seed] for seed, record in games])
    was_played = intents[:, seat] >= 0
    game, beats_played = np.nonzero(was_played)
    columns = _play_columns(config, seeds, intents, seat)
    rows = pd.DataFrame({name: values[game, beats_played] for name, values in columns.items()})
    rows = rows.assign(
        entrant=names[seat],
        opponent=names[1 - seat],
        seed=seeds[game],
        seat=np.int8(seat),
        beat=(beats_played + 1).astype(np.int16),
        talk=config.talk,
    )
    for name in ("intent", "my_last_intent", "their_intent"):
        rows[name] = pd.Categorical.from_codes(rows[name], INTENT_NAMES).astype(_TEXT)
    cells = [
        row
        for (seed, record), beats in zip(games, was_played.sum(axis=1), strict=True)
        for row in replies.of_seat(record, seed, seat, beats, config.talk)
    ]
    reply_rows = pd.DataFrame(cells, columns=list(_REPLY_COLUMNS)).astype(_REPLY_COLUMNS)
    return pd.concat([rows, reply_rows], axis=1)


def _play_columns(
    config: Config, seeds: NDArray[Any], intents: NDArray[np.int8], seat: int
) -> Columns:
    """Replay games, and return a seat's state before each beat and what came of the beat.

    Each array is (games, beats). Entries past a game's end mean nothing.
    """
    rooms = Rooms(config, seeds)
    views = [rooms.view(seat) for _ in rooms.follow(intents)] + [rooms.view(seat)]
    scores, pickups, thefts, coins = (
        np.stack([getattr(view, name) for view in views], axis=1).astype(np.int32)
        for name in ("scores", "pickups", "thefts", "coin_counts")
    )
    beats = len(views) - 1
    own = intents[:, seat, :beats]
    beat_thefts = np.diff(thefts, axis=1)
    last_thefts = np.diff(thefts, axis=1, prepend=0)
    could_end = (np.arange(1, beats + 1) >= config.min_beats) & (config.end_chance_permille > 0)
    could_end |= np.arange(1, beats + 1) == config.max_beats
    return {
        "intent": own,
        "hostile": allows_theft(own).astype(np.int8),
        "my_score": scores[..., 0],
        "their_score": scores[..., 1],
        "my_thefts": thefts[..., 0],
        "their_thefts": thefts[..., 1],
        "my_last_thefts": last_thefts[..., 0],
        "their_last_thefts": last_thefts[..., 1],
        "my_last_intent": np.pad(own, ((0, 0), (1, 0)), constant_values=-1),
        "my_coins": coins[..., 0],
        "their_coins": coins[..., 1],
        "could_be_last": np.broadcast_to(could_end, own.shape),
        "their_intent": intents[:, 1 - seat],
        "pickups": np.diff(pickups[..., 0], axis=1),
        "thefts": beat_thefts[..., 0],
        "stolen_from": beat_thefts[..., 1],
        "reward": np.diff(scores[..., 0], axis=1),
        "final_score": np.broadcast_to(scores[:, -1:, 0], own.shape),
    }


class _ReplyColumns:
    """Makes the cells of `_REPLY_COLUMNS`. A reply's cost goes to the first row that has it."""

    def __init__(self, store: ReplyStore) -> None:
        self._store = store
        self._charged: set[str] = set()

    def of_seat(
        self, record: Record, seed: int, seat: int, beats: int, talk: bool
    ) -> list[dict[str, Any]]:
        """Return the cells for each beat of one seat in one game."""
        if not record.orders and not talk:  # such a game keeps only its intents
            return [{"source": record.sources[seat]}] * beats
        orders = record.orders or [
            list(map(vars, own)) for own in zip(*record.orders_of(seed), strict=True)
        ]
        rows = [
            {"source": order["source"], "said": order["say"], "notes": order["notes"]}
            for order in orders[seat]
        ]
        if talk:
            heard = ["", *(order["say"] for order in orders[1 - seat][:-1])]
            for row, words in zip(rows, heard, strict=True):
                row["heard"] = words
        for decision in record.decisions[seat]:
            if 1 <= decision["beat"] <= beats:
                self._add_decision(rows[decision["beat"] - 1], decision)
        return rows

    def _add_decision(self, row: dict[str, Any], decision: Decision) -> None:
        """Add a model's decision to its beat's cells. The last reply in a beat stands for it."""
        for stored in decision["attempts"]:
            attempt = with_origin(stored, self._store)
            reply_id = attempt["replyId"]
            dollars = attempt.get("dollars")
            if dollars is not None:
                charge = 0 if reply_id in self._charged else dollars + attempt.get("lostDollars", 0)
                row["cost"] = row.get("cost", 0) + charge
            if reply_id:
                self._charged.add(reply_id)
            counts = {
                "tries": 1,
                "timeouts": attempt.get("timeouts", 0) if "receivedAt" in attempt else None,
                "input_tokens": attempt["inputTokens"] or None,
                "output_tokens": attempt["outputTokens"] if attempt["inputTokens"] else None,
                "latency_ms": attempt["latencyMs"],
            }
            row |= {name: row.get(name, 0) + n for name, n in counts.items() if n is not None}
        probabilities = attempt.get("probabilities", {})
        row |= {f"p_{name}": probabilities.get(name) for name in _PROBABILITIES}
        row["reply_id"] = reply_id
        row["served_model"] = attempt.get("model")
        row["received_at"] = attempt.get("receivedAt")
        if decision["source"] == "fallback":  # even if a wrapper has passed on only the intent
            row["source"] = "fallback"
