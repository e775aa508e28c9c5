"""Playing what a folder lacks: first all that is free, then what has to be bought."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeAlias

import numpy as np

from coins_agents import background, play_many
from coins_agents.llm.spending.budget import BudgetSpent, Ledger, NotBought, Stopped
from coins_benchmarks.forks.evaluator import beats_left
from coins_benchmarks.legacy_v1 import prompt_settings
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.storage.game_files import Key, Keys
from coins_benchmarks.storage.record import Record
from coins_benchmarks.study.entrants import naming_entrant
from coins_benchmarks.study.estimate import Bill, cost_of
from coins_benchmarks.study.jobs import as_they_end, progress_bar
from coins_benchmarks.study.paid_game import PaidGame
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import FinishedGames
from coins_benchmarks.study.workers import Workers
from coins_env import CoinsError
from coins_env.support.terminal import error_console
from coins_env.support.text import counted

Batch: TypeAlias = tuple[Pairing, range]

# A policy that `waits` may do so on something other than a model, even when nothing is bought.
_GAMES_AT_ONCE = 8
_SAME_FUNCTION = (
    " Replies that this very model function gave are used again: if it now answers otherwise, "
    "give it an identity."
)


class Study:
    """One run on a folder. Only the thread that calls it writes games."""

    def __init__(self, plan: Plan, folder: StudyFolder) -> None:
        self.plan, self.folder, self.results = plan, folder, FinishedGames()
        self._known = folder.files.players
        self._played = 0  # since the progress bar appeared

    def load(self) -> None:
        """Take the stored games that can stand: those in which both players have an identity."""
        repairing = self.folder.manifest.repair_outages
        for pairing in filter(self._can_stand, self.plan.pairings):
            for record in self.folder.files.records(self._keys(pairing), self.plan.seeds):
                if not (repairing and record.has_outage):
                    self.results.add(pairing, record)
        # Version 0.1.0 kept no decisions of a wrapper, so its games do not show that it asked.
        same = {(each.name, each.identity) for each in self.plan.players if each.identity}
        earlier = self.folder.earlier.players.items()
        askers = {name for name, was in earlier if was.asks_model and (name, was.identity) in same}
        self.plan = self.plan.with_models(askers | self.results.askers)
        total, games = self.plan.episodes * len(self.plan.pairings), self.games_left()
        stored = f"; {total - games:,} are already in the folder" * (games < total)
        error_console.print(f"{counted(games, 'game')} to play{stored}.")
        for number, player in enumerate(self.plan.players):
            if player.identity is None and self._keys((number, number))[0] in self._known:
                again = f"{player.name!r} has no identity, so it plays its games again."
                error_console.print(again + _SAME_FUNCTION * bool(prompt_settings(player)))

    def play_free_games(self, workers: Workers) -> None:
        """A policy that asks a model after all has its games left to `play_paid_games`."""

        def start(batch: Batch) -> Future[Record]:
            return workers.start(self.plan.seated(batch[0]), self.plan.config, batch[1])

        while batches := self._batches(workers):
            _warn_if_slow(self.plan, batches)
            self._played, total = 0, sum(len(seeds) for _, seeds in batches)
            try:
                with progress_bar(total, lambda: (self._played, "")) as show:
                    ended = as_they_end(batches, start, lambda b: len(b) <= workers.slots, show)
                    for (pairing, _), record in ended:
                        self._keep(pairing, record)
            except NotBought as lack:
                self.plan = self.plan.with_models([lack.entrant])
                seeds = counted(self.plan.episodes, "seed")
                error_console.print(f"{lack.entrant!r} asks a model. Each pairing plays {seeds}.")
                if Key.released(lack.entrant) in self._known:
                    error_console.print(
                        "The games that version 0.1.0 stored under that name are not bought "
                        "again. If it has changed since, give it another name."
                    )

    def play_paid_games(self, ledger: Ledger) -> None:
        """Finish the games that stored replies allow, say what the others need, and buy it."""
        games = list(self._paid_games(ledger))
        games = self._play(games, PaidGame.play_from_store, lambda g: len(g) <= _GAMES_AT_ONCE)
        if self.results.outage_games:
            error_console.print(
                f"In {counted(self.results.outage_games, 'game')} from version 0.1.0, a script "
                "moved for a model whose service had failed. To buy those games again from that "
                "beat on, add --repair-outages (in Python, repair_outages=True)."
            )
        if not games:
            return
        bill = Bill(games, self.folder, self._known, self.results)
        error_console.print(str(bill))

        def may_run(together: list[PaidGame]) -> bool:
            """Near a limit fewer games run, so that it goes on whole games and whole seeds."""
            requests, dollars = bill.most_left(together)
            spent, most_requests, most_cost = ledger.spending, ledger.max_requests, ledger.max_cost
            return (
                len(together) <= bill.games_at_once
                and (most_requests is None or spent.requests + requests <= most_requests)
                and (most_cost is None or spent.dollars + dollars <= most_cost)
            )

        if games := self._play(games, _buy_the_rest, may_run):
            try:
                ledger.check_running()
            except BudgetSpent as limit:
                if ledger.spending.requests and not ledger.spending.bought:
                    raise CoinsError(f"{limit} No request got a reply.") from None
                error_console.print(
                    f"Stopped with {counted(len(games), 'game')} to go. {limit} Every reply is "
                    "kept: to go on, run the command again, with a higher limit if need be."
                )

    def _play(
        self,
        games: Sequence[PaidGame],
        play: Callable[[PaidGame], Record | None],
        may_run: Callable[[list[PaidGame]], bool],
    ) -> list[PaidGame]:
        """Returns those that are still unfinished."""
        self._played, unfinished = 0, set(games)

        def status() -> tuple[int, str]:
            spent = games[0].ledger.spending
            so_far = f"{counted(spent.requests, 'request')}, {cost_of(spent)}"
            return self._played, so_far if spent.requests else ""

        def start(game: PaidGame) -> Future[Record | None]:
            return background.start(partial(play, game))

        with progress_bar(len(games), status) as show:
            for game, record in as_they_end(games, start, may_run, show):
                if record:
                    self._keep(game.pairing, record)
                    unfinished.remove(game)
                    game.seats.clear()  # or every game's texts would be held to the end
        return [game for game in games if game in unfinished]

    def _batches(self, workers: Workers) -> list[Batch]:
        """Players with an identity come first, as theirs are the games that outlive an error."""
        plan, size, batches = self.plan, workers.batch_size(self.games_left()), []
        for pairing in plan.pairings:
            if not any(player.costs_money for player in plan.seated(pairing)):
                missing = self.results.missing(plan, pairing)
                for run in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1):
                    parts = (run[start : start + size] for start in range(0, len(run), size))
                    batches += [(pairing, range(int(p[0]), int(p[-1]) + 1)) for p in parts]
        return sorted(batches, key=lambda batch: (not self._can_stand(batch[0]), batch[1].start))

    def _paid_games(self, ledger: Ledger) -> Iterator[PaidGame]:
        """Seed by seed, so that a stopped run has whole seeds to report on."""
        plan, repairing = self.plan, self.folder.manifest.repair_outages
        missing = [(s, p) for p in plan.pairings for s in self.results.missing(plan, p).tolist()]
        if not missing:
            return
        # A game's length follows from its seed alone, whoever plays.
        lengths = play_many("honest", "honest", seeds=plan.seeds, config=plan.config).beats
        for seed, pairing in sorted(missing):
            game = PaidGame(plan, pairing, seed, int(lengths[seed - plan.seed]), ledger)
            first, second = plan.seated(pairing)
            if released := self.folder.released_record(first.name, second.name, seed):
                game.follow(released, repairing)
            yield game

    def _keep(self, pairing: Pairing, record: Record) -> None:
        self.folder.files.save(self._keys(pairing), record)
        self.results.add(pairing, record)
        self._played += len(record.intents)

    def games_left(self) -> int:
        return sum(len(self.results.missing(self.plan, each)) for each in self.plan.pairings)

    def _can_stand(self, pairing: Pairing) -> bool:
        return all(player.identity is not None for player in self.plan.seated(pairing))

    def _keys(self, pairing: Pairing) -> Keys:
        return self.folder.keys(*(player.name for player in self.plan.seated(pairing)))


def _warn_if_slow(plan: Plan, batches: Sequence[Batch]) -> None:
    games = Counter[int]()
    for pairing, seeds in batches:
        for player in pairing:
            games[player] += len(seeds)
    minutes_a_microsecond = beats_left(plan.config)[0] / 60e6
    for player, count in games.items():
        if (minutes := count * plan.players[player].microseconds * minutes_a_microsecond) >= 1:
            error_console.print(
                f"{plan.names[player]!r} will think for about {minutes:,.0f} min of processor "
                "time. Fewer --episodes would be quicker."
            )


def _buy_the_rest(game: PaidGame) -> Record | None:
    """None if the spending was stopped. Any other error stops it for all games."""
    try:
        return game.buy_the_rest()
    except Stopped:
        return None
    except BaseException as error:
        game.ledger.stop(error)
        # A service's failure reaches every game, whoever plays in it.
        try:
            game.ledger.check_running()
        except BaseException as first:
            if game.ledger.stopped_by and not isinstance(first, Stopped):
                with naming_entrant(game.ledger.stopped_by):
                    raise
        raise
