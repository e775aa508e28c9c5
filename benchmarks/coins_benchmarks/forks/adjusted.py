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
MOST_REFERENCE_GAMES = 128
FEWEST_REFERENCE_GAMES = 24
# For each move that differs from the reference's in whether it allows theft:
MOST_COPIES = 256
USUAL_COPIES = 214
FEWEST_COPIES = 12

# With all luck gone, the spread is mostly a few rare games, such as one in which a cog got stuck.
# Small samples miss those, and 95% intervals cover the truth as seldom as 86% of the time. With
# this share of the raw score left in, they cover it as they should and are only a little wider.
RAW_SHARE = 0.2
QUICK_MICROSECONDS = 20  # for a decision; scripts and networks are within it, functions are not
GAMES_AT_ONCE = 256


@dataclass(frozen=True)
class AdjustedGames:
    """One player's adjusted games against one opponent. Arrays are (seats, seeds)."""

    scores: Points
    largest_losses: Points  # the most that one intent lost against the reference's
    fewer_forks: bool  # whether long games or a slow opponent left far fewer forks than usual


def adjust(
    by_seat: Sequence[Outcomes],
    opponent: Policy,
    config: Config,
    reference: Policy | None = None,
    mean_distances: Points | float = 0,
) -> AdjustedGames:
    """Take most of the luck out of a player's scores in seat 0 and in seat 1, on the same seeds.

    The best `reference` is the player itself, if it is free and quick. By default it is the nearest
    of many scripts. A peaceful opponent shows little of how the player answers theft, so the choice
    also weighs `mean_distances`: the mean of `distances` over all the player's opponents.

    Raises UnforkableError if forks cannot be played.
    """
    copies = affordable_copies(opponent, config)
    if reference:
        chosen = np.zeros(len(by_seat[0]), np.int64)
        references = {0: reference}
    else:
        chosen = nearest_on_other_seeds(distances(by_seat, config) + mean_distances / 2)
        references = {index: candidate(config, index) for index in set(chosen.tolist())}
    reference_games = int(np.clip(copies, FEWEST_REFERENCE_GAMES, MOST_REFERENCE_GAMES))
    fork_beats = copies * fork_beats_per_copy(config)
    scores = np.empty((2, len(chosen)))
    largest_losses = np.empty_like(scores)
    for index, policy in references.items():
        rows = np.flatnonzero(chosen == index)
        for batch in np.split(rows, range(GAMES_AT_ONCE, len(rows), GAMES_AT_ONCE)):
            for seat, games in enumerate(by_seat):
                evaluator = RolloutEvaluator(config, seat, policy, opponent)
                advantages = _advantages(evaluator, games.select(batch), fork_beats)
                baseline = evaluator.reference_scores(games.seeds[batch], reference_games)
                scores[seat, batch] = baseline.mean(axis=1) + advantages.sum(axis=1)
                largest_losses[seat, batch] = -advantages.min(axis=1)
    raw_scores = np.stack([games.scores[:, seat] for seat, games in enumerate(by_seat)])
    scores += RAW_SHARE * (raw_scores - scores)
    return AdjustedGames(scores, largest_losses, fewer_forks=copies < USUAL_COPIES / 2)


def affordable_copies(opponent: Policy, config: Config) -> float:
    """Return how many forks each move of a typical game can have against this opponent.

    Raises UnforkableError if they are so few that their own noise would outweigh the game's luck.
    That noise grows with the game's length.
    """
    evaluator = RolloutEvaluator(config, 0, candidate(config, 0), opponent)
    fork_beats = MOST_MICROSECONDS / evaluator.microseconds
    copies = min(USUAL_COPIES, fork_beats / fork_beats_per_copy(config))
    if copies < max(FEWEST_COPIES, beats_left(config)[0] / 4):
        if opponent.microseconds > QUICK_MICROSECONDS:
            raise UnforkableError(f"{opponent.name!r} is too slow to be played in forks.")
        raise UnforkableError("The games are too long for forks to be played to their ends.")
    return copies


def fork_beats_per_copy(config: Config) -> float:
    """Return the beats that are simulated to adjust a typical game with one fork for each move.

    It supposes that every third move has two intents tried, half a game from the end.
    """
    return float(beats_left(config)[0] ** 2 / 3)


def _advantages(evaluator: RolloutEvaluator, games: Outcomes, fork_beats: float) -> Points:
    """Estimate what each intent played gained over the reference's intent: (games, beats).

    It is 0 where the two agree. About `fork_beats` beats are simulated for each game.
    """
    positions = evaluator.positions(games)
    played = games.intents[:, evaluator.seat].astype(np.int64)
    distance = np.zeros((len(games), evaluator.config.max_beats))
    for beat, position in enumerate(positions):
        rows = position.playing
        distance[rows, beat] = DISTANCE[played[rows, beat], position.reference_intents]
    # A game with many differences spreads its forks more thinly.
    beats_per_copy = 2 * (distance * beats_left(evaluator.config)[:-1]).sum(axis=1, keepdims=True)
    full_copies = (fork_beats / beats_per_copy.clip(1)).clip(FEWEST_COPIES, MOST_COPIES)
    copies = np.ceil(full_copies * distance).astype(np.int64)
    advantages = np.zeros_like(distance)
    for beat, position in enumerate(positions):
        differs = distance[position.playing, beat] > 0
        if differs.any():
            rows = position.playing[differs]
            intents = np.stack([played[rows, beat], position.reference_intents[differs]], axis=1)
            scores = evaluator.rollout_scores(position, rows, intents, copies[rows, beat])
            advantages[rows, beat] = [np.mean(own - reference) for own, reference in scores]
    return advantages
