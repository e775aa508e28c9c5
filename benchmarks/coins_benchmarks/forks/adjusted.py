"""Scores with most of the luck taken out, and the same expectation.

A game's score is, on average, a reference policy's mean plus what each intent gained over the
reference's own (the performance-difference lemma of Kakade and Langford). Both parts are estimated
from forks that belong to this game alone. So their errors, the reference's mean's too, are part of
the spread between games, and ordinary intervals count them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coins_benchmarks.forks.evaluator import Points, RolloutEvaluator, UnforkableError, beats_left
from coins_benchmarks.forks.references import DISTANCE, candidate, distances, nearest_on_other_seeds
from coins_env import Config, Outcomes, Policy

# For each game:
MOST_MICROSECONDS = 1_000_000  # by what the policies declare
FRESH_GAMES, FEWEST_FRESH_GAMES = 128, 24  # of the reference
# For each move that differs from the reference's in whether it allows theft:
MOST_COPIES, USUAL_COPIES, FEWEST_COPIES = 256, 214, 12

# With all luck gone, the spread is mostly a few rare games, such as one in which a cog got stuck.
# Small samples miss those, and 95% intervals cover the truth as seldom as 86% of the time. With
# this share of the raw score left in, they cover it as they should and are only a little wider.
RAW_SHARE = 0.2
QUICK_MICROSECONDS = 20  # for a decision; scripts and networks are within it, and functions not
GAMES_AT_ONCE = 256


@dataclass(frozen=True)
class Adjusted:
    """One player's games against one opponent. Arrays are (seats, seeds)."""

    scores: Points
    worst_moves: Points  # the most that one intent lost against the reference's
    reduced: bool  # whether long games or a slow opponent left far fewer forks than usual


def adjust(
    both: Sequence[Outcomes],
    opponent: Policy,
    config: Config,
    reference: Policy | None = None,
    usual_misfit: Points | float = 0,
) -> Adjusted:
    """Adjust the games that a player had in seat 0 and in seat 1, on the same seeds.

    The best `reference` is the player itself, if it is free and quick. By default it is the nearest
    of many scripts. A peaceful opponent shows little of the player's temper, so `usual_misfit`, the
    mean of `distances` over all its opponents, has a say too.

    Raises UnforkableError if forks cannot be played.
    """
    copies = check_affordable(opponent, config)
    if reference:
        chosen, references = np.zeros(len(both[0]), np.int64), {0: reference}
    else:
        chosen = nearest_on_other_seeds(distances(both, config) + usual_misfit / 2)
        references = {index: candidate(config, index) for index in set(chosen.tolist())}
    fresh = int(np.clip(copies, FEWEST_FRESH_GAMES, FRESH_GAMES))
    scores, worst = np.empty((2, 2, len(chosen)))
    for index, each in references.items():
        rows = np.flatnonzero(chosen == index)
        for part in np.split(rows, range(GAMES_AT_ONCE, len(rows), GAMES_AT_ONCE)):
            for seat, games in enumerate(both):
                judge = RolloutEvaluator(config, seat, each, opponent)
                gains = _gains(judge, games.select(part), copies * typical_beats(config))
                start = judge.fresh_games(games.seeds[part], fresh).mean(axis=1)
                scores[seat, part], worst[seat, part] = start + gains.sum(axis=1), gains.min(axis=1)
    scores += RAW_SHARE * (np.stack([both[0].scores[:, 0], both[1].scores[:, 1]]) - scores)
    return Adjusted(scores, -worst, reduced=copies < USUAL_COPIES / 2)


def check_affordable(opponent: Policy, config: Config) -> float:
    """The copies for each move of a typical game. Raises UnforkableError if they are too few.

    The forks' own noise grows with a game's length, and with too few would outweigh its luck.
    """
    judge = RolloutEvaluator(config, 0, candidate(config, 0), opponent)
    copies = min(USUAL_COPIES, MOST_MICROSECONDS / judge.microseconds / typical_beats(config))
    if copies < max(FEWEST_COPIES, beats_left(config)[0] / 4):
        if opponent.microseconds > QUICK_MICROSECONDS:
            raise UnforkableError(f"{opponent.name!r} is too slow to be played in forks.")
        raise UnforkableError("The games are too long for forks to be played to their ends.")
    return copies


def typical_beats(config: Config) -> float:
    """Played for each copy, if every third move has two intents tried half a game from its end."""
    return float(beats_left(config)[0] ** 2 / 3)


def _gains(judge: RolloutEvaluator, games: Outcomes, affordable_beats: float) -> Points:
    """(games, beats): what each intent gained over the reference's. It is 0 where they agree."""
    moments, played = judge.positions(games), games.intents[:, judge.seat].astype(np.int64)
    apart, gains = np.zeros((2, len(games), judge.config.max_beats))
    for beat, moment in enumerate(moments):
        apart[moment.playing, beat] = DISTANCE[played[moment.playing, beat], moment.advised]
    # A game with many differences spreads its forks more thinly.
    beats_a_copy = 2 * (apart * beats_left(judge.config)[:-1]).sum(axis=1, keepdims=True)
    each = (affordable_beats / beats_a_copy.clip(1)).clip(FEWEST_COPIES, MOST_COPIES)
    copies = np.ceil(each * apart).astype(np.int64)
    for beat, moment in enumerate(moments):
        if (differs := apart[moment.playing, beat] > 0).any():
            which = moment.playing[differs]
            pairs = np.stack([played[which, beat], moment.advised[differs]], axis=1)
            futures = judge.play_on(moment, which, pairs, copies[which, beat])
            gains[which, beat] = [np.mean(own - advised) for own, advised in futures]
    return gains
