"""Scores with most of the luck taken out, and the same expectation.

A game's score is, on average, a reference policy's mean plus what each intent gained over the
reference's own (the performance-difference lemma of Kakade and Langford). Both parts are estimated
from forks that belong to this game alone. So their errors, the reference's mean's too, are part of
the spread between games, and ordinary intervals count them.

What the spread cannot show is a move so rare that no game had it. Forks therefore also measure what
one such move would do to a score, and the intervals allow for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coins_benchmarks.forks.evaluator import Points, Position, RolloutEvaluator, UnforkableError
from coins_benchmarks.forks.references import DISTANCE, candidate, distances, nearest_on_other_seeds
from coins_benchmarks.statistics.intervals import SeedScores
from coins_env import Config, Intent, Outcomes, Policy
from coins_env.observations.flat import beats_left

# For each game:
MOST_MICROSECONDS = 1_000_000  # by what the policies declare
MOST_REFERENCE_GAMES = 128
FEWEST_REFERENCE_GAMES = 24
OPENING_COPIES = 12  # for each intent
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
    """One player's adjusted games against one opponent."""

    scores: Points  # (seats, seeds)
    advantages: Points  # (seats, seeds, beats): what each intent gained over the reference's
    fewer_forks: bool  # whether long games or a slow opponent left far fewer forks than usual
    rare_move: float  # the most that another first intent changes a game's score, on average

    def by_seed(self) -> SeedScores:
        """Return each seed's adjusted score, as the mean of its games from the two seats.

        `rare_move` is how far one move that no game had could shift a score. It is halved, since
        such a move would be in only one of the two games.
        """
        return SeedScores(self.scores.mean(axis=0), self.rare_move / 2)


def adjust(
    by_seat: Sequence[Outcomes],
    opponent: Policy,
    config: Config,
    reference: Policy | None = None,
    mean_distances: Points | float = 0,
) -> AdjustedGames:
    """Take most of the luck out of a player's scores in seat 0 and in seat 1, on the same seeds.

    The best `reference` is the player itself, if it is free and quick: its own new games then show
    even its rare moves. By default the reference is the nearest of many scripts. A peaceful
    opponent shows little of how the player answers theft, so the choice also weighs
    `mean_distances`: the mean of `distances` over all the player's opponents.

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
    baselines = np.empty((2, len(chosen)))
    advantages = np.empty((*baselines.shape, config.max_beats))
    opening_advantages = np.zeros((*baselines.shape, len(Intent)))
    for index, policy in references.items():
        rows = np.flatnonzero(chosen == index)
        for batch in np.split(rows, range(GAMES_AT_ONCE, len(rows), GAMES_AT_ONCE)):
            for seat, all_games in enumerate(by_seat):
                games = all_games.select(batch)
                evaluator = RolloutEvaluator(config, seat, policy, opponent)
                positions = evaluator.positions(games)
                advantages[seat, batch] = _advantages(evaluator, games, positions, fork_beats)
                new_games = evaluator.reference_scores(games.seeds, reference_games)
                baselines[seat, batch] = new_games.mean(axis=1)
                if not reference:
                    opening_advantages[seat, batch] = _opening_advantages(evaluator, positions[0])
    scores = baselines + advantages.sum(axis=-1)
    raw_scores = np.stack([games.scores[:, seat] for seat, games in enumerate(by_seat)])
    scores += RAW_SHARE * (raw_scores - scores)
    fewer_forks = copies < USUAL_COPIES / 2
    rare_move = float(np.abs(opening_advantages.mean(axis=(0, 1))).max())
    return AdjustedGames(scores, advantages, fewer_forks, rare_move)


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


def _opening_advantages(evaluator: RolloutEvaluator, opening: Position) -> Points:
    """Estimate what each intent would gain over the reference's in beat 1: (games, intents).

    The first move has the longest future, so it shows about the most that one move can do.
    """
    games = opening.playing
    every_intent = np.tile(np.arange(len(Intent)), (len(games), 1))
    copies = np.full(len(games), OPENING_COPIES)
    values = np.mean(evaluator.rollout_scores(opening, games, every_intent, copies), axis=-1)
    return np.asarray(values - values[games, opening.reference_intents, None])


def _advantages(
    evaluator: RolloutEvaluator, games: Outcomes, positions: list[Position], fork_beats: float
) -> Points:
    """Estimate what each intent played gained over the reference's intent: (games, beats).

    It is 0 where the two agree. About `fork_beats` beats are simulated for each game.
    """
    played = games.intents[:, evaluator.seat].astype(np.int64)
    distance = np.zeros((len(played), evaluator.config.max_beats))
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
            tried = np.stack([played[rows, beat], position.reference_intents[differs]], axis=1)
            scores = evaluator.rollout_scores(position, rows, tried, copies[rows, beat])
            advantages[rows, beat] = [np.mean(own - reference) for own, reference in scores]
    return advantages
