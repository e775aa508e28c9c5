"""Reading what version 0.1.0 stored (`coins.tournament.v1`). Its files are never changed."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.context import Decision
from coins_agents.llm.options import PLUMBING
from coins_benchmarks.storage.record import Record
from coins_benchmarks.study.entrants import Entrant
from coins_env import Config, read_replay
from coins_env.engine.rooms import Rooms
from coins_env.intents import intent_named
from coins_env.seeds import seed_range

FORMAT = "coins.tournament.v1"
# Two places in the list of players, a digest for each that was a function, and the first seed.
FILE_NAME = re.compile(r"(\d+)-(\d+)-((?:\w{12}-)*)seed-(\d+)\.(json|npy)", re.ASCII)
_BATCH, _FUNCTION_BATCH = 2500, 25
_MAY_CHANGE = PLUMBING | {"max_tokens", "identity"}


class ReleasedManifest(BaseModel, defer_build=True):
    format: Literal["coins.tournament.v1"]
    variant: str
    config: dict[str, int]
    seed: int
    episodes: int
    entrants: list[str]
    opponents: list[str]
    players: dict[str, dict[str, Any]]  # each has a `kind`; a prompt also its text and options

    def place_of(self, file_name: str) -> tuple[tuple[str, str], range] | None:
        """Whose games a file holds, and on which seeds. None for those of a function's old code."""
        match, names = FILE_NAME.fullmatch(file_name), list(self.players)
        if not match or max(int(match[1]), int(match[2])) >= len(names):
            return None
        seated, seed = (names[int(match[1])], names[int(match[2])]), int(match[4])
        codes = [
            f"{self.players[name]['code']}-" for name in seated if "code" in self.players[name]
        ]
        size = 1 if match[5] == "json" else _FUNCTION_BATCH if codes else _BATCH
        seeds = range(seed, min(seed + size, self.seed + self.episodes))
        return (seated, seeds) if seeds and match[3] == "".join(codes) else None

    def read(self, path: Path, config: Config) -> Record:
        """Raises ValueError if the file is damaged."""
        place = self.place_of(path.name)
        assert place
        names, seeds = place
        scripted = (self.players[name].get("kind") == "scripted" for name in names)
        sources = ["scripted" if each else "external" for each in scripted]
        try:
            if path.suffix == ".json":
                record = _from_replay(path, config, names, sources)
            else:
                record = Record(seeds.start, np.array(np.load(path, mmap_mode="r")), sources)
            Rooms.replayed(config, seed_range(record.seed, len(seeds)), record.intents)
        except (OSError, EOFError, LookupError, TypeError) as error:
            raise ValueError(error) from None
        if record.seed != seeds.start:
            raise ValueError("it holds another game")
        return record

    def change_in(self, entrant: Entrant) -> str | None:
        """What keeps the answers stored under this entrant's name from being its own."""
        stored, now = self.players[entrant.name], prompt_settings(entrant)
        if stored.get("kind") != "prompt":
            return "it was not a prompt" if now else None
        if not now:
            return "it was a prompt"
        if now.pop("prompt") != stored.get("prompt"):
            return "the prompt has changed"
        for option, value in now.items():
            if value != (old := stored.get(option, ModelOptions.model_fields[option].default)):
                return f"{option} was {old!r} and is now {value!r}"
        return None


def prompt_settings(entrant: Entrant) -> dict[str, Any] | None:
    """What 0.1.0 knew a prompt by, since it had no identities. None for any other policy."""
    if not isinstance(prompt := entrant.policy, PromptPolicy):
        return None
    framing = prompt.facts["framing"]  # its name, however its file was spelled
    options = prompt.options.model_dump(exclude=set(_MAY_CHANGE))
    is_released = framing == "standard" and "framing_file" not in prompt.facts
    options["framing"] = None if is_released else framing
    return {"prompt": prompt.strategy, **options}


def declared_identity(entrant: Entrant) -> str | None:
    """A prompt's own identity follows its length limit too, so it goes by its model's."""
    prompt = entrant.policy
    return prompt.options.identity if isinstance(prompt, PromptPolicy) else entrant.identity


def _from_replay(path: Path, config: Config, names: tuple[str, str], sources: list[str]) -> Record:
    replay, intents = read_replay(path), np.full((1, 2, config.max_beats), -1, np.int8)
    record = Record(replay["seed"], intents, sources, [[], []])
    for event in (event for event in replay["events"] if event["k"] == "order"):
        _, _, beat, seat, intent, latency_ms = map(
            event.pop, ("k", "t", "beat", "seat", "intent", "latencyMs")
        )
        order = {key: event.pop(key) for key in ("source", "say", "notes")}
        intents[0, seat, beat - 1] = order["intent"] = intent_named(intent)
        record.orders[seat].append({**order, "latency_ms": latency_ms, "extra": event})
        if "attempts" in event:  # the replies themselves were not kept, so they have no key
            attempts = [{**attempt, "key": "", "problem": None} for attempt in event["attempts"]]
            record.decisions[seat].append(
                Decision(
                    policy=names[seat],
                    seat=seat,
                    beat=beat,
                    source=order["source"],
                    attempts=attempts,
                )
            )
    return record
