"""A review of one game: the action value of each intent in each beat."""

from collections.abc import Collection
from typing import TypedDict

import numpy as np

from coins_agents import load_policy
from coins_benchmarks.forks.evaluator import Points, RolloutEvaluator, UnforkableError
from coins_benchmarks.statistics.intervals import t_margin
from coins_env import Config, Outcomes, Policy
from coins_env.intents import INTENT_NAMES
from coins_env.observations.flat import beats_left

# Whichever does best against the opponent plays on. The script nearest to the player would not do:
# it would repeat the player's mistakes, and so make them look cheap.
REFERENCES = ("always-mine", "tit-for-tat", "reciprocator", "grim", "greedy")
USUAL_COPIES = 400
FEWEST_COPIES = 8
USUAL_MICROSECONDS = 4e6  # for a game, by what the policies declare
MOST_MICROSECONDS = 120e6
HORIZON = 24  # beats, for games that are too long to be played out from every move


class ActionValue(TypedDict):
    """The points that an intent earns beyond the one played, give or take `error` at 95%."""

    mean: float
    error: float


class ReviewedMove(TypedDict):
    """One beat of a review."""

    beat: int
    played: str
    best: str
    worth: dict[str, ActionValue]  # by intent
    cost: float  # the action value of the best intent
    error: float
    costly: bool  # it cost a coin's reward or more, and surely more than nothing
    fallback: bool  # a script made it, because the player gave no valid move


class Review(TypedDict):
    """One seat's moves in a game. Every action value supposes that `reference` plays on."""

    seat: int
    opponent: str
    reference: str
    score: int
    luck: float | None  # the score less what these moves earn on average; None without whole games
    luck_error: float | None
    forks: int  # for each intent in each beat
    horizon: int | None  # the beats that a fork was played for, if not to its end
    beats: list[ReviewedMove]


def review_game(
    game: Outcomes,
    seat: int,
    opponent: Policy,
    config: Config,
    reference: Policy | None = None,
    most_copies: int = USUAL_COPIES,
    fallback_beats: Collection[int] = (),
) -> Review:
    """Estimate each intent's action value in each beat of one game, for the player in `seat`.

    `fallback_beats` are those in which a script moved for the player.

    Raises UnforkableError if `opponent` did not play the other seat, or is too slow.
    """
    policies = [reference] if reference else [load_policy(name) for name in REFERENCES]
    evaluators = [RolloutEvaluator(config, seat, policy, opponent) for policy in policies]
    evaluator = evaluators[0]
    positions = evaluator.positions(game)
    copies, horizon = _copies_and_horizon(evaluator, len(positions), most_copies)
    if not reference:
        means = [each.reference_scores(game.seeds, copies, horizon).mean() for each in evaluators]
        evaluator = evaluators[np.argmax(means)]
        positions = evaluator.positions(game)
    every_intent = np.arange(len(INTENT_NAMES))[None]
    advantages = np.zeros(copies)
    moves = []
    for position, played in zip(positions, game.intents[0, seat].tolist(), strict=False):
        (scores,) = evaluator.rollout_scores(
            position, position.playing, every_intent, np.array([copies]), horizon
        )
        advantages += scores[played] - scores[position.reference_intents[0]]
        beat = position.beats_played + 1
        moves.append(_review_move(beat, played, beat in fallback_beats, scores, config))
    score = int(game.scores[0, seat])
    luck = None
    if horizon is None and game.reasons[0] in ("random_end", "beat_cap"):
        baseline = evaluator.reference_scores(game.seeds, copies)[0]
        luck = _mean_and_margin(score - advantages - baseline)
    return {
        "seat": seat,
        "opponent": opponent.name,
        "reference": evaluator.reference.name,
        "score": score,
        "luck": luck["mean"] if luck else None,
        "luck_error": luck["error"] if luck else None,
        "forks": copies,
        "horizon": horizon,
        "beats": moves,
    }


def costliest_move(review: Review) -> ReviewedMove | None:
    """Return the player's own move that lost the most points; None if none was clearly costly."""
    costly = [move for move in review["beats"] if move["costly"] and not move["fallback"]]
    return max(costly, key=lambda move: move["cost"], default=None)


def _copies_and_horizon(
    evaluator: RolloutEvaluator, beats: int, most_copies: int
) -> tuple[int, int | None]:
    """Choose how many forks each intent gets, and after how many beats they stop, if at all.

    Raises UnforkableError if even the fewest and shortest forks would take too long.
    """

    def microseconds_per_copy(fork_lengths: Points) -> float:
        """Return how long one fork for each intent in each beat takes, at these lengths."""
        return float(len(INTENT_NAMES) * fork_lengths.sum() * evaluator.microseconds)

    lengths = beats_left(evaluator.config)[:beats]
    horizon = None
    too_slow = 4 * FEWEST_COPIES * microseconds_per_copy(lengths) > USUAL_MICROSECONDS
    if too_slow and lengths[0] > HORIZON:
        horizon = HORIZON
        lengths = lengths.clip(max=HORIZON)
    if FEWEST_COPIES * microseconds_per_copy(lengths) > MOST_MICROSECONDS:
        name = evaluator.opponent.name
        raise UnforkableError(f"{name!r} is too slow for a review of {beats:,} beats.")
    copies = int(USUAL_MICROSECONDS / microseconds_per_copy(lengths))
    return min(max(copies, FEWEST_COPIES), most_copies), horizon


def _review_move(
    beat: int, played: int, fallback: bool, scores: Points, config: Config
) -> ReviewedMove:
    """Compare each intent with the one played, from their `scores` in forks: (intents, forks)."""
    gains = map(_mean_and_margin, scores - scores[played])
    action_values = dict(zip(INTENT_NAMES, gains, strict=True))
    played_name = INTENT_NAMES[played]
    best = max(action_values, key=lambda name: (action_values[name]["mean"], name == played_name))
    cost = action_values[best]["mean"]
    error = action_values[best]["error"]
    return {
        "beat": beat,
        "played": played_name,
        "best": best,
        "worth": action_values,
        "cost": cost,
        "error": error,
        # Half as much again, since it is the best of four noisy figures.
        "costly": cost >= config.pickup_reward and cost > 1.5 * error,
        "fallback": fallback,
    }


def _mean_and_margin(samples: Points) -> ActionValue:
    """Return the mean of the samples, and half the width of its 95% interval."""
    margin = t_margin(samples.std(ddof=1), len(samples) - 1) / np.sqrt(len(samples))
    return {"mean": float(samples.mean()), "error": float(margin)}
