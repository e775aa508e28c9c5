"""Folders that version 0.1.0 started (`coins.tournament.v1`). Its files are never changed.

That version knew a player by its name alone, kept no replies, and let a script move for a model
during an outage. The classes here extend those of the live path, which knows none of this.
"""

import re
from bisect import insort
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.accounting import Decision
from coins_agents.llm.client import ModelClient, Request
from coins_agents.llm.context import RequestContext
from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.sources import ReplyCache
from coins_agents.llm.spending.store import digest
from coins_benchmarks.storage.folder import GAMES, MANIFEST, REPLIES, StudyFolder
from coins_benchmarks.storage.game_files import GameFile, GameFiles, PairingKeys, PlayerKey, Record
from coins_benchmarks.storage.manifest import (
    Manifest,
    StoredPlayer,
    check_manifest,
    format_of,
    read_manifest_json,
)
from coins_benchmarks.study.entrants import Entrant, ask_entrant
from coins_benchmarks.study.paid_game import PaidGame, StudySeat
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.runner import StudyRunner
from coins_env import CoinsError, Config, Order, Orders, View, read_replay
from coins_env.engine.rooms import Rooms
from coins_env.intents import intent_named
from coins_env.seeds import seed_range
from coins_env.support.files import AnyPath, write_text
from coins_env.support.observer import observer
from coins_env.support.text import counted, printable

FORMAT = "coins.tournament.v1"
SPARE_MANIFEST = "tournament.v1.json"  # the upgraded manifest has a copy too, as `released`
# Two places in the list of players, a digest for each that was a function, and the first seed.
_FILE_NAME = re.compile(r"(\d+)-(\d+)-((?:\w{12}-)*)seed-(\d+)\.(json|npy)", re.ASCII)
_BATCH = 2500
_FUNCTION_BATCH = 25
_OLD_IDENTITY = "0.1.0"
_ORDER_FIELDS = {"source": "source", "say": "say", "notes": "notes", "latencyMs": "latency_ms"}
_SERVICE_FAILURES = {"timeout", "throttled", "error"}


class ManifestV1(BaseModel, defer_build=True):
    """The manifest that version 0.1.0 wrote."""

    format: Literal["coins.tournament.v1"]
    variant: str
    config: dict[str, int]
    seed: int
    episodes: int
    entrants: list[str]
    opponents: list[str]
    players: dict[str, dict[str, Any]]  # each has a `kind`; a prompt also its text and options

    def games_in(self, file_name: str) -> tuple[tuple[str, str], range] | None:
        """Return the players and seeds of a file's games; None if they are of outdated code."""
        match = _FILE_NAME.fullmatch(file_name)
        names = list(self.players)
        if not match or max(int(match[1]), int(match[2])) >= len(names):
            return None
        seated = (names[int(match[1])], names[int(match[2])])
        players = [self.players[name] for name in seated]
        codes = [f"{player['code']}-" for player in players if "code" in player]
        size = _FUNCTION_BATCH if codes else _BATCH
        if match[5] == "json":
            size = 1
        first = int(match[4])
        seeds = range(first, min(first + size, self.seed + self.episodes))
        return (seated, seeds) if seeds and match[3] == "".join(codes) else None

    def change_in(self, entrant: Entrant) -> str | None:
        """Return how an entrant differs from the one that played under its name, or None."""
        stored = self.players[entrant.name]
        now = entrant.prompt_settings()
        if stored.get("kind") != "prompt":
            return "it was not a prompt" if now else None
        if not now:
            return "it was a prompt"
        if now.pop("prompt") != stored.get("prompt"):
            return "the prompt has changed"
        for option, value in now.items():
            old = stored.get(option, ModelOptions.model_fields[option].default)
            if value != old:
                return f"{option} was {old!r} and is now {value!r}"
        return None


class LegacyManifest(Manifest, defer_build=True):
    """Today's manifest, with what an upgraded folder keeps in it."""

    released: ManifestV1 | None = None
    repair_outages: bool = False  # once asked for, it stays


class LegacyGameFiles(GameFiles):
    """The index of games, with those of 0.1.0 filed under `_old_key`."""

    def __init__(self, path: Path, config: Config, old: ManifestV1) -> None:
        self._old = old
        super().__init__(path, config)

    def _index(self, name: str) -> None:
        """Add a file to those of its pairing, whichever version named it."""
        if not _FILE_NAME.fullmatch(name):
            super()._index(name)
        elif games := self._old.games_in(name):
            (first, second), seeds = games
            files = self.by_pairing[_old_key(first), _old_key(second)]
            insort(files, GameFile(seeds[0], seeds[-1], name))

    def _read(self, path: Path) -> Record:
        """Read a file of games, whichever version wrote it. Raises ValueError if damaged."""
        games = self._old.games_in(path.name)
        if games is None:
            return super()._read(path)
        names, seeds = games
        kinds = (self._old.players[name].get("kind") for name in names)
        sources = ["scripted" if kind == "scripted" else "external" for kind in kinds]
        try:
            if path.suffix == ".json":
                record = _record_from_replay(path, self.config, names, sources)
            else:
                record = Record(seeds.start, np.array(np.load(path, mmap_mode="r")), sources)
            Rooms.replayed(self.config, seed_range(record.seed, len(seeds)), record.intents)
        except (OSError, EOFError, LookupError, TypeError) as error:
            raise ValueError(error) from None
        if record.seed != seeds.start:
            raise ValueError("it holds another game")
        return record


class LegacyFolder(StudyFolder):
    """A folder that 0.1.0 started. The upgrade is one atomic write of the manifest."""

    paid_files = (REPLIES, SPARE_MANIFEST)
    manifest: LegacyManifest

    def __init__(self, path: Path, manifest: Manifest) -> None:
        legacy = check_manifest(LegacyManifest, manifest.model_dump(), path / MANIFEST)
        legacy.released = legacy.released or _read_spare_manifest(path)
        super().__init__(path, legacy)

    @classmethod
    def open(cls, out: AnyPath) -> Self:
        """Open a folder for reading, and convert a manifest of 0.1.0 in memory."""
        path = Path(out).expanduser()
        stored = read_manifest_json(path / MANIFEST)
        if format_of(stored) != FORMAT:
            return super().open(path)
        old = check_manifest(ManifestV1, stored, path / MANIFEST)
        players = {name: _upgrade_player(facts) for name, facts in old.players.items()}
        upgraded = old.model_dump(exclude={"format"}) | {"players": players, "released": old}
        return cls(path, check_manifest(LegacyManifest, upgraded, path / MANIFEST))

    def _keys_to_search(self, first: str, second: str) -> list[PairingKeys]:
        return [*super()._keys_to_search(first, second), (_old_key(first), _old_key(second))]

    def old_record(self, first: str, second: str, seed: int) -> Record | None:
        """Return what 0.1.0 stored of a game."""
        return self.files.find((_old_key(first), _old_key(second)), seed)

    def record_run(self, run: Manifest) -> None:
        """Write the run's manifest, once a sound spare copy of the old one is there."""
        old = self.manifest.released
        spare = None
        try:
            spare = _read_spare_manifest(self.path)
        except CoinsError as error:
            observer().message(f"{printable(str(error))} It is made anew.")
        if old and spare != old:
            write_text(self.path / SPARE_MANIFEST, old.model_dump_json(indent=2) + "\n")
        super().record_run(run)

    def _index_games(self) -> GameFiles:
        """Return the index of its games, with those of 0.1.0 if it has any."""
        old = self.manifest.released
        return (
            LegacyGameFiles(self.path / GAMES, self.config, old) if old else super()._index_games()
        )

    @classmethod
    def _holds_work(cls, path: Path) -> bool:
        return super()._holds_work(path) or _has_old_games(path)


class LegacySeat(StudySeat):
    """A model's seat that repeats its old orders, for as long as the game goes as it did."""

    def __init__(
        self, game: PaidGame, seat: int, old: Record, beats: int, cache: ReplyCache
    ) -> None:
        """It repeats at most its first `beats` orders."""
        super().__init__(game.seats[seat].entrant)
        self._game = game
        self._cache = cache
        self._old_intents = old.intents[game.seed - old.seed]
        self._old_orders = [pair[seat] for pair in old.orders_of(game.seed)[:beats]]
        self._old_decisions = old.decisions[seat]

    def __call__(self, view: View) -> Orders:
        played = int(view.beats_played[0])
        if played == len(self.orders) < len(self._old_orders) and self._went_the_same(played):
            order = self._old_orders[played]
            self.orders.append(Orders.of([order]))
            self.decisions += [each for each in self._old_decisions if each["beat"] == played + 1]
            if order.source == "llm" and self.entrant.identity:
                self._store_as_reply(order, view)
        return super().__call__(view)

    def _went_the_same(self, beats: int) -> bool:
        """Return whether both seats have played their old intents in the first `beats` beats."""
        played = [[each.intents[0] for each in seat.orders[:beats]] for seat in self._game.seats]
        return bool((self._old_intents[:, :beats] == played).all())

    def _store_as_reply(self, order: Order, view: View) -> None:
        """Store an old order as the model's reply to this view, so that new games can share it."""

        def source(request: Request, client: ModelClient) -> Completion:
            reply = Completion(client.framing.reply(order), latency_ms=order.latency_ms)
            self._cache.add(request.question, reply)
            return reply

        ask_entrant(self.entrant, RequestContext(self.name, view, source))


class LegacyRunner(StudyRunner):
    """A run in which models repeat what they answered under 0.1.0, rather than buy it again."""

    folder: LegacyFolder

    def __init__(self, plan: Plan, folder: LegacyFolder, repair_outages: bool) -> None:
        """With `repair_outages`, a game is bought again from its first outage on."""
        super().__init__(plan, folder)
        self._repairs = repair_outages or folder.manifest.repair_outages
        self._outage_games = 0
        self._check_entrants()

    def _check_entrants(self) -> None:
        """Refuse a run in which old games could pass for another player's, or be bought again."""
        folder = self.folder
        old = folder.manifest.released
        if old is None:
            if any(n.endswith("json") and _FILE_NAME.fullmatch(n) for n in folder.files.strays):
                raise CoinsError(
                    f"{folder.path / GAMES} holds paid games from version 0.1.0, but not the "
                    f"manifest that says whose they are. Restore it as {SPARE_MANIFEST}, or move "
                    "those games (the .json files) away to go on without them."
                )
            return
        for player in self.plan.players:
            if _old_key(player.name) not in self._earlier_players:
                continue
            change = old.change_in(player)
            # The first identity that it declared after the upgrade stands for its old answers.
            before = folder.manifest.players.get(player.name, StoredPlayer())
            declared = getattr(before, "declared", None)
            now = _declared_identity(player)
            if not change and before.asks_model and declared not in (None, now):
                change = f"its identity was {declared!r} and is now {now!r}"
            if change:
                raise CoinsError(
                    f"{folder.path} holds games that version 0.1.0 played under other settings: "
                    f"for entrant {player.name!r}, {change}. Undo that change, or give it another "
                    "name."
                )

    def _manifest(self) -> Manifest:
        """Return the run's manifest, with what each player declared and whether it repairs."""
        manifest = super()._manifest()
        for player in self.plan.players:
            declared = {"declared": _declared_identity(player)}
            manifest.players[player.name] = manifest.players[player.name].model_copy(
                update=declared
            )
        return manifest.model_copy(update={"repair_outages": self._repairs})

    def _stored_records(self, pairing: Pairing) -> Iterator[Record]:
        """Yield a pairing's stored games, except those that are to be repaired."""
        for record in super()._stored_records(pairing):
            if not (self._repairs and _has_outage(record)):
                self._outage_games += _has_outage(record)
                yield record

    def _save(self, pairing: Pairing, record: Record) -> None:
        super()._save(pairing, record)
        self._outage_games += _has_outage(record)

    def _treat_as_model(self, name: str) -> None:
        """Move a player's games to the paid ones, and say that its old games will stand."""
        super()._treat_as_model(name)
        if _old_key(name) in self._earlier_players:
            observer().message(
                "The games that version 0.1.0 stored under that name are not bought again. If it "
                "has changed since, give it another name."
            )

    def _play_paid_games(self, cache: ReplyCache) -> None:
        """Play the paid games, and then tell of old games that could be repaired."""
        try:
            super()._play_paid_games(cache)
        finally:
            if self._outage_games:
                observer().message(
                    f"In {counted(self._outage_games, 'game')} from version 0.1.0, a script moved "
                    "for a model whose service had failed. To buy those games again from that "
                    "beat on, add --repair-outages (in Python, repair_outages=True)."
                )

    def _missing_paid_games(self, cache: ReplyCache) -> Iterator[PaidGame]:
        """Yield the paid games that are not stored, with seats that repeat moves from 0.1.0."""
        for game in super()._missing_paid_games(cache):
            old = self.folder.old_record(*game.names, game.seed)
            for number, seat in enumerate(game.seats):
                if old and seat.entrant.costs_money:
                    outage = _first_outage(old, number) if self._repairs else None
                    beats = outage - 1 if outage else game.beats
                    game.seats[number] = LegacySeat(game, number, old, beats, cache)
            yield game

    def _explain_purchase(self, game: PaidGame, seat: StudySeat) -> str:
        """Return why a seat needs new replies, which may be to repair an outage."""
        old = self.folder.old_record(*game.names, game.seed) if self._repairs else None
        if old and _has_outage(old):
            return "to repair an outage"
        return super()._explain_purchase(game, seat)

    def _has_changed(self, key: PlayerKey, earlier_keys: set[PlayerKey]) -> bool:
        only_old = {each.identity for each in earlier_keys} == {_OLD_IDENTITY}
        return not only_old and super()._has_changed(key, earlier_keys)


def is_legacy_folder(path: Path) -> bool:
    """Return whether version 0.1.0 started this folder."""
    if (path / SPARE_MANIFEST).exists() or _has_old_games(path):
        return True
    with suppress(CoinsError):  # a missing or damaged manifest is named when the folder is opened
        return format_of(read_manifest_json(path / MANIFEST)) == FORMAT
    return False


def find_profile_folder(plan: Plan, prefix: Path) -> Path | None:
    """Return the folder that 0.1.0 chose for this profile, whose path starts with `prefix`."""
    subject = plan.players[0]
    for path in sorted(prefix.parent.glob(f"{prefix.name}-??????")):
        with suppress(CoinsError):
            folder = LegacyFolder.open(path)
            old = folder.manifest.released
            if old and old.entrants == [subject.name] and folder.config == plan.config:
                shares_seeds = old.seed <= plan.seeds[-1] and plan.seed < old.seed + old.episodes
                if shares_seeds and not old.change_in(subject):
                    return path
    return None


def _old_key(name: str) -> PlayerKey:
    """Return what a player's games from 0.1.0 are filed under."""
    return PlayerKey(digest(name)[:8], _OLD_IDENTITY)


def _has_old_games(path: Path) -> bool:
    return any(_FILE_NAME.fullmatch(file.name) for file in path.glob(f"{GAMES}/*"))


def _read_spare_manifest(path: Path) -> ManifestV1 | None:
    """Return the folder's spare copy of the old manifest, or None if it has none."""
    file = path / SPARE_MANIFEST
    return check_manifest(ManifestV1, read_manifest_json(file), file) if file.exists() else None


def _upgrade_player(stored: dict[str, Any]) -> StoredPlayer:
    """Return a player of the old manifest in today's form."""
    if stored.get("kind") != "prompt":
        return StoredPlayer()
    facts = {"strategy": stored.get("prompt"), "model": stored.get("model"), "framing": "standard"}
    return StoredPlayer(asks_model=True, facts=facts)


def _declared_identity(entrant: Entrant) -> str | None:
    """Return the identity that the user gave an entrant or, for a prompt, its model."""
    policy = entrant.policy
    return policy.options.identity if isinstance(policy, PromptPolicy) else entrant.identity


def _first_outage(record: Record, seat: int) -> int | None:
    """Return the first beat in which a script moved for a seat because its service had failed."""
    for decision in record.decisions[seat]:
        failures = {attempt["failure"] for attempt in decision["attempts"]}
        if decision["source"] == "fallback" and failures & _SERVICE_FAILURES:
            return decision["beat"]
    return None


def _has_outage(record: Record) -> bool:
    """Return whether a script moved for either seat because its service had failed."""
    return any(_first_outage(record, seat) for seat in (0, 1))


def _record_from_replay(
    path: Path, config: Config, names: tuple[str, str], sources: list[str]
) -> Record:
    """Read a game with a model, which 0.1.0 stored as a replay, into today's form of stored game.

    `sources` says for each seat whether a script or something external gave its orders.
    """
    replay = read_replay(path)
    intents = np.full((1, 2, config.max_beats), -1, np.int8)
    record = Record(replay["seed"], intents, sources, [[], []])
    for event in (event for event in replay["events"] if event["k"] == "order"):
        seat = event["seat"]
        order = {name: event[key] for key, name in _ORDER_FIELDS.items()}
        order["intent"] = intent_named(event["intent"])
        own_keys = {"k", "t", "beat", "seat", "intent", *_ORDER_FIELDS}
        order["extra"] = {key: value for key, value in event.items() if key not in own_keys}
        intents[0, seat, event["beat"] - 1] = order["intent"]
        record.orders[seat].append(order)
        if "attempts" in event:  # the replies themselves were not kept, so they have no key
            decision = Decision(
                policy=names[seat],
                seat=seat,
                beat=event["beat"],
                source=event["source"],
                attempts=[{**each, "key": "", "problem": None} for each in event["attempts"]],
            )
            record.decisions[seat].append(decision)
    return record
