"""Playing what a folder lacks: first all that is free, then what has to be bought.

A policy that asks a model without declaring `costs_money` is found out when its first request is
about to leave. Its batch then starts over among the paid games.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import filterfalse, product
from typing import NamedTuple

import numpy as np

from coins_agents.llm.sources import ModelForbidden, ReplyCache
from coins_agents.llm.spending.budget import Budget
from coins_agents.scripted.talker import Talker
from coins_benchmarks.storage.folder import EPISODES, OUTPUTS, StudyFolder
from coins_benchmarks.storage.game_files import (
    PairingKeys,
    PlayerKey,
    Record,
    most_games_with_texts,
)
from coins_benchmarks.storage.manifest import Manifest
from coins_benchmarks.study.buying import buying, play_paid_games
from coins_benchmarks.study.jobs import run_jobs
from coins_benchmarks.study.origins import OriginLog
from coins_benchmarks.study.paid_game import PaidGame, StudySeat, paid_games
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import FinishedGames
from coins_benchmarks.study.workers import Workers, workers_for
from coins_env.observations.flat import beats_left
from coins_env.support.observer import observer, tracking
from coins_env.support.text import counted

_SAME_FUNCTION = (
    " Replies that this very model function gave are used again: if it now answers otherwise, "
    "give it an identity."
)


class FreeBatch(NamedTuple):
    """Games of one pairing that need no model, and are played together."""

    pairing: Pairing
    seeds: range


class StudyRunner:
    """One run of a plan on a folder. Only the thread that calls it writes games."""

    def __init__(self, plan: Plan, folder: StudyFolder) -> None:
        self.plan = plan  # it is replaced when a player turns out to ask a model
        self.folder = folder
        self.finished = FinishedGames()
        self.replaces_results = False  # whether the folder's earlier results have been removed
        self.origins = OriginLog()
        players = plan.to_manifest().players
        self._player_key = functools.cache(lambda name, config: players[name].key(name, config))
        self._earlier_players = folder.files.players
        self._saved_files: set[str] = set()

    def run(self, budget: Budget, ray: str | None = None) -> None:
        """Play the games that the folder lacks, as far as the budget goes.

        Raises CoinsError if a player or a service fails. Finished games are kept either way.
        """
        _warn_if_unheard(self.plan)
        self.folder.report_odd_files()
        self.folder.record_run(self._manifest())
        self._load_stored_games()
        # If a player fails, the earlier results may be those of the code that it replaced.
        player_failed = False
        try:
            with buying(self.folder.path, budget) as cache:
                with workers_for(self.plan, ray) as workers:
                    player_failed = True
                    self._play_free_games(workers)
                    player_failed = False
                self._play_paid_games(cache)
        except BaseException:
            with suppress(OSError):  # a full disk may be what stopped the run
                self._end_run(budget.spending.bought > 0 or player_failed)
            raise
        self._end_run(budget.spending.bought > 0)

    def _load_stored_games(self) -> None:
        """Take from the folder the games in which both players have an identity."""
        for pairing in filter(self._has_identities, self.plan.pairings):
            for record in self._stored_records(pairing):
                self._add(pairing, record)
        earlier = self.folder.earlier.players
        known_to_ask = {
            player.name
            for player in self.plan.players
            if player.identity and player.name in earlier
            if earlier[player.name].asks_model and earlier[player.name].identity == player.identity
        }
        self.plan = self.plan.with_models(known_to_ask | self.finished.model_users)
        missing = self.finished.count_missing(self.plan)
        stored = self.plan.episodes * len(self.plan.pairings) - missing
        also = f"; {stored:,} are already in the folder" if stored else ""
        observer().message(f"{counted(missing, 'game')} to play{also}.")
        for player in self.plan.players:
            if player.identity is None and self.folder.key(player.name) in self._earlier_players:
                text = f"{player.name!r} has no identity, so it plays its games again."
                observer().message(text + _SAME_FUNCTION if player.prompt_settings() else text)

    def _stored_records(self, pairing: Pairing) -> Iterator[Record]:
        return self.folder.files.records(self._keys(pairing), self.plan.seeds)

    def _play_free_games(self, workers: Workers) -> None:
        """Play the games that need no model. A player who asks one after all is left out."""
        while batches := self._free_batches(workers):
            _warn_if_slow(self.plan, batches)
            try:
                self._play_batches(batches, workers)
            except ModelForbidden as request:
                self._treat_as_model(request.entrant)

    def _play_batches(self, batches: Sequence[FreeBatch], workers: Workers) -> None:
        """Play and save batches of free games."""

        def start(batch: FreeBatch) -> Future[Record]:
            config = self.plan.config_of(batch.pairing)
            return workers.start(self.plan.seated(batch.pairing), config, batch.seeds)

        played = 0

        def report_progress() -> None:
            report(played)

        with tracking("Games", sum(len(batch.seeds) for batch in batches)) as report:
            jobs = run_jobs(
                batches, start, lambda some: len(some) <= workers.slots, report_progress
            )
            for batch, record in jobs:
                self._save(batch.pairing, record)
                played += len(batch.seeds)

    def _treat_as_model(self, name: str) -> None:
        """Move a player's games to the paid ones, since it has tried to ask a model."""
        self.plan = self.plan.with_models([name])
        seeds = counted(self.plan.episodes, "seed")
        observer().message(f"{name!r} asks a model. Each pairing plays {seeds}.")

    def _free_batches(self, workers: Workers) -> list[FreeBatch]:
        """Return the missing free games in batches of consecutive seeds.

        Pairings in which both players have an identity come first. If an error ends the run, only
        their stored games will not have to be played again.
        """
        largest = workers.batch_size(self.finished.count_missing(self.plan))
        batches = []
        for pairing in self.plan.pairings:
            if any(player.costs_money for player in self.plan.seated(pairing)):
                continue
            config = self.plan.config_of(pairing)
            size = min(largest, most_games_with_texts(config)) if config.talk else largest
            missing = self.finished.missing(self.plan, pairing)
            for run in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1):
                for start in range(0, len(run), size):
                    part = run[start : start + size].tolist()
                    batches.append(FreeBatch(pairing, range(part[0], part[-1] + 1)))
        return sorted(batches, key=lambda b: (not self._has_identities(b.pairing), b.seeds.start))

    def _play_paid_games(self, cache: ReplyCache) -> None:
        """Play and save the games that are still missing, all of which have a model."""
        index = {name: number for number, name in enumerate(self.plan.names)}

        def keep(game: PaidGame, record: Record) -> None:
            first, second = game.names
            self._save((index[first], index[second]), record)

        games = self._missing_paid_games(cache)
        play_paid_games(games, cache, keep, self._explain_purchase, self.finished.bought)

    def _missing_paid_games(self, cache: ReplyCache) -> Iterator[PaidGame]:
        """Yield the plan's games that are not finished, once the free ones are."""
        matches = [
            (seed, self.plan.seated(pairing))
            for pairing in self.plan.pairings
            for seed in self.finished.missing(self.plan, pairing).tolist()
        ]
        return paid_games(matches, self.plan.config)

    def _explain_purchase(self, game: PaidGame, seat: StudySeat) -> str:
        """Return why the folder lacks replies that a seat needs in this game."""
        seats = sorted(game.seats, key=lambda each: each is not seat)
        for each in seats:
            if each.name not in self.folder.earlier.players:
                return f"{each.name!r} is new{self._mention_twin(each.name)}"
        keys = self.folder.keys(*game.names)
        versions = [[old for old in self._earlier_players if old.name == key.name] for key in keys]
        seeds = range(game.seed, game.seed + 1)
        played = [(a, b) for a, b in product(*versions) if self.folder.files.holding((a, b), seeds)]
        if not played:
            return "to be played"
        for each in seats:
            number = game.seats.index(each)
            if self._has_changed(keys[number], {pair[number] for pair in played}):
                return f"{each.name!r} has changed (undo that to get its games back)"
        unknown = sorted({repr(each.name) for each in seats if each.entrant.identity is None})
        if not unknown:
            return "the stored game cannot be used, and its replies are not all in the folder"
        return (
            f"played again, since {' and '.join(unknown)} declared no identity, and new replies "
            "are needed; with an identity, the stored game would have stood"
        )

    def _has_changed(self, key: PlayerKey, earlier_keys: set[PlayerKey]) -> bool:
        """Return whether a player is known to differ from all who had its name in a game."""
        return key not in earlier_keys

    def _mention_twin(self, name: str) -> str:
        """Return a remark if a new model equals one that has played under another name."""
        players = self.folder.manifest.players
        for other, player in players.items():
            if not player.asks_model or not player.identity:
                continue
            is_alike = player.identity == players[name].identity
            has_same_talk = self.folder.config_of(other) == self.folder.config_of(name)
            if is_alike and has_same_talk and self.folder.key(other) in self._earlier_players:
                return f" (it equals {other!r}, but each name has replies of its own)"
        return ""

    def _end_run(self, has_effect: bool) -> None:
        """Record the run and remove the earlier results, unless it was unfinished and in vain."""
        is_finished = not self.finished.count_missing(self.plan)
        if is_finished or has_effect or not self.folder.undo_run():
            for stale in (*OUTPUTS, EPISODES):
                (self.folder.path / stale).unlink(missing_ok=True)
            self.folder.record_run(self._manifest())
            self.replaces_results = True

    def _manifest(self) -> Manifest:
        """Return what the folder is to record of this run, as far as it has come."""
        manifest = self.plan.to_manifest()
        files = (
            file.name
            for pairing in filterfalse(self._has_identities, self.plan.pairings)
            for file in self.folder.files.holding(self._keys(pairing), self.plan.seeds)
        )
        manifest.outdated = sorted(set(files) - self._saved_files)
        return manifest

    def _save(self, pairing: Pairing, record: Record) -> None:
        self._saved_files.add(self.folder.files.save(self._keys(pairing), record))
        self._add(pairing, record)

    def _add(self, pairing: Pairing, record: Record) -> None:
        """Count a record's games as finished."""
        self.finished.add(pairing, record)
        for decisions in record.decisions:
            self.origins.add(decisions)

    def _has_identities(self, pairing: Pairing) -> bool:
        return all(player.identity is not None for player in self.plan.seated(pairing))

    def _keys(self, pairing: Pairing) -> PairingKeys:
        """Return what a pairing's games are filed under."""
        first, second = (player.name for player in self.plan.seated(pairing))
        config = self.plan.config_of(pairing)
        return self._player_key(first, config), self._player_key(second, config)


def _warn_if_unheard(plan: Plan) -> None:
    """Warn of a talker in a study that has no talk, if another player could have heard it."""
    talkers = [each.name for each in plan.players if isinstance(each.policy, Talker)]
    has_talk = any(plan.config_of(pairing).talk for pairing in plan.pairings)
    if talkers and not has_talk and any(each.hears for each in plan.players):
        observer().warning(
            f"Talk is off, so nobody hears what {talkers[0]!r} says. To switch it on, give --talk "
            "(in a study file, talk = true; in Python, talk=True)."
        )


def _warn_if_slow(plan: Plan, batches: Sequence[FreeBatch]) -> None:
    """Announce each player that will think for a minute or more, by what it declares."""
    games = Counter[int]()
    for pairing, seeds in batches:
        for player in pairing:
            games[player] += len(seeds)
    beats_a_game = beats_left(plan.config)[0]
    for player, count in games.items():
        minutes = count * beats_a_game * plan.players[player].microseconds / 60e6
        if minutes >= 1:
            observer().message(
                f"{plan.names[player]!r} will think for about {minutes:,.0f} min of processor "
                "time. Fewer --episodes would be quicker."
            )
