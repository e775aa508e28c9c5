"""The factors of a study: the ways in which its model entrants differ."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from coins_agents.llm.spending.store import digest
from coins_benchmarks.storage.manifest import StoredPlayer

Level: TypeAlias = str | int | float | bool | None
MAIN_FACTORS = ("prompt", "model", "framing")
_TEXT_FACTS = {"prompt": "strategy", "framing": "framing_file"}  # what a level's name stands for


def factor_levels(players: Mapping[str, StoredPlayer]) -> dict[str, dict[str, Level]]:
    """Return, for each factor, the level of each player that asks a model.

    The prompt, the model and the framing are always factors. So is an option that a study file
    gave as a list, or in which the players differ. A level that was never recorded is None.

    Talk is left out, since it belongs to a game and not to one of its players.
    """
    models = {name: player for name, player in players.items() if player.asks_model}
    if not models:
        return {}
    settings = {name: recorded_settings(player) for name, player in models.items()}
    listed = [factor for player in models.values() for factor in player.factors if factor != "talk"]
    differing = [
        option
        for option in dict.fromkeys(option for own in settings.values() for option in own)
        if len({_as_level(own[option]) for own in settings.values() if option in own}) > 1
    ]
    known = {
        name: {**each.facts, **settings[name], **each.factors} for name, each in models.items()
    }
    levels = {
        factor: {name: _as_level(own.get(factor)) for name, own in known.items()}
        for factor in dict.fromkeys([*MAIN_FACTORS, *listed, *differing])
    }
    for factor, fact in _TEXT_FACTS.items():
        texts = {name: player.facts.get(fact) for name, player in models.items()}
        levels[factor] = _told_apart(levels[factor], texts)
    return levels


def _told_apart(levels: Mapping[str, Level], texts: Mapping[str, object]) -> dict[str, Level]:
    """Return the levels, with a hash of the text after any name that several texts share."""
    told_apart = dict(levels)
    for name, level in levels.items():
        if level and any(levels[other] == level and texts[other] != texts[name] for other in texts):
            told_apart[name] = f"{level}-{digest(texts[name])[:6]}"
    return told_apart


def recorded_settings(player: StoredPlayer) -> dict[str, Any]:
    """Return the model options that a folder has recorded for a player, if it has any."""
    settings = player.facts.get("settings")
    return settings if isinstance(settings, dict) else {}


def _as_level(value: object) -> Level:
    """Return a setting as one cell of a table. A list or a dict becomes its JSON."""
    if value is None or isinstance(value, str | int | float):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
