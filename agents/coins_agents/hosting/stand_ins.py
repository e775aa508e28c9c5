"""How much of a hosted game was not played by its players."""

from collections.abc import Iterator

from coins_agents.hosting.protocol import STAND_IN
from coins_agents.terminal.commentary import model_accounts
from coins_env.arena import ALIASES
from coins_env.replays.replay import Replay


def add_stand_in_counts(replay: Replay) -> None:
    """Add fields to the results. With nothing to count there are none, as under `coins play`."""
    beats, stolen, fallbacks = [0, 0], [0, 0], [0, 0]
    for order in (event for event in replay["events"] if event["k"] == "order"):
        seat, (_, *thefts) = order["seat"], replay["series"]["beatThefts"][order["beat"] - 1]
        if "standIn" in order:
            beats[seat] += 1
            stolen[seat] += thefts[seat]
        fallbacks[seat] += order["source"] == "fallback"
    if any(beats + fallbacks):
        replay["results"].update(
            {"standInBeats": beats, "standInThefts": stolen, "fallbackBeats": fallbacks}
        )


def who_played(replay: Replay) -> Iterator[str]:
    """Lines for the log."""
    results = replay["results"]
    for seat, alias in enumerate(ALIASES if "standInBeats" in results else ()):
        away, fell_back = results["standInBeats"][seat], results["fallbackBeats"][seat]
        if away or fell_back:
            yield (
                f"{STAND_IN} played {away + fell_back} of {alias}'s {results['beats']} beats: "
                f"{away} as a stand-in, and {fell_back} as fallbacks."
            )
    # An order with a `failure` is an external player's fallback, which no model was asked for.
    events = [event for event in replay["events"] if "failure" not in event]
    for account in model_accounts(replay | {"events": events}):
        yield " ".join(account.plain.split())
