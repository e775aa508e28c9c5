"""What each intent would have been worth in each beat of one game."""

from typing import TypedDict

import numpy as np

from coins_agents import load_policy
from coins_benchmarks.forks.evaluator import Points, RolloutEvaluator, UnforkableError, beats_left
from coins_env import Config, Outcomes, Policy
from coins_env.intents import INTENT_NAMES

# Whichever does best against the opponent plays on. The script nearest to the player would not do:
# it would repeat the player's mistakes, and so make them look cheap.
REFERENCES = ("always-mine", "tit-for-tat", "reciprocator", "grim", "greedy")
USUAL_COPIES, FEWEST_COPIES = 400, 8
USUAL_MICROSECONDS, MOST_MICROSECONDS = 4e6, 120e6  # for a game, by what the policies declare
HORIZON = 24  # beats, for games that are too long to be played out from every move


class Worth(TypedDict):
    """Points more than the intent played, give or take `error` at 95%."""

    mean: float
    error: float


class Move(TypedDict):
    """One beat of a review."""

    beat: int
    played: str
    best: str
    worth: dict[str, Worth]  # by intent
    cost: float  # the worth of the best
    error: float
    costly: bool  # it cost a coin's reward or more, and surely more than nothing


class Review(TypedDict):
    """One seat's moves in a game. Every worth supposes that `reference` plays on from there."""

    seat: int
    opponent: str
    reference: str
    score: int
    luck: float | None  # the score less what these moves earn on average; None without whole games
    luck_error: float | None
    forks: int  # for each intent in each beat
    horizon: int | None  # the beats that a fork was played for, if not to its end
    beats: list[Move]


def review_game(
    game: Outcomes,
    seat: int,
    opponent: Policy,
    config: Config,
    reference: Policy | None = None,
    most_copies: int = USUAL_COPIES,
) -> Review:
    """Review `seat` in the one game given. Raises UnforkableError if `opponent` did not play it."""
    judge = RolloutEvaluator(config, seat, reference or load_policy(REFERENCES[0]), opponent)
    moments = judge.positions(game)
    copies, horizon = _ration(judge, len(moments), most_copies)
    if not reference:
        judges = [
            RolloutEvaluator(config, seat, load_policy(name), opponent) for name in REFERENCES
        ]
        judge = max(judges, key=lambda each: each.fresh_games(game.seeds, copies, horizon).mean())
        moments = judge.positions(game)
    moves, gains, every_intent = [], np.zeros(copies), np.arange(len(INTENT_NAMES))[None]
    for moment, played in zip(moments, game.intents[0, seat].tolist(), strict=False):
        (scores,) = judge.play_on(moment, moment.playing, every_intent, np.array([copies]), horizon)
        gains += scores[played] - scores[moment.advised[0]]
        moves.append(_move(moment.played + 1, played, scores, config))
    score, luck = int(game.scores[0, seat]), None
    if horizon is None and game.reasons[0] in ("random_end", "beat_cap"):
        luck = _worth(score - gains - judge.fresh_games(game.seeds, copies)[0])
    return {
        "seat": seat,
        "opponent": opponent.name,
        "reference": judge.reference.name,
        "score": score,
        "luck": luck and luck["mean"],
        "luck_error": luck and luck["error"],
        "forks": copies,
        "horizon": horizon,
        "beats": moves,
    }


def _ration(judge: RolloutEvaluator, beats: int, most_copies: int) -> tuple[int, int | None]:
    """The forks for each intent, and their horizon if they need one."""
    left, horizon = beats_left(judge.config)[:beats], None

    def microseconds_a_copy() -> float:
        return float(len(INTENT_NAMES) * left.sum() * judge.microseconds)

    if left[0] > HORIZON and 4 * FEWEST_COPIES * microseconds_a_copy() > USUAL_MICROSECONDS:
        left, horizon = left.clip(max=HORIZON), HORIZON
    if FEWEST_COPIES * microseconds_a_copy() > MOST_MICROSECONDS:
        raise UnforkableError(
            f"{judge.opponent.name!r} is too slow for a review of {beats:,} beats."
        )
    copies = int(USUAL_MICROSECONDS / microseconds_a_copy())
    return min(max(copies, FEWEST_COPIES), most_copies), horizon


def _move(beat: int, played: int, scores: Points, config: Config) -> Move:
    gains = scores - scores[played]
    worth = {name: _worth(each) for name, each in zip(INTENT_NAMES, gains, strict=True)}
    best = max(worth, key=lambda name: (worth[name]["mean"], name == INTENT_NAMES[played]))
    cost, error = worth[best]["mean"], worth[best]["error"]
    return {
        "beat": beat,
        "played": INTENT_NAMES[played],
        "best": best,
        "worth": worth,
        "cost": cost,
        "error": error,
        # Half as much again, since it is the best of four noisy figures.
        "costly": cost >= config.pickup_reward and cost > 1.5 * error,
    }


def _worth(samples: Points) -> Worth:
    from scipy.special import stdtrit

    error = stdtrit(len(samples) - 1, 0.975) * samples.std(ddof=1) / np.sqrt(len(samples))
    return {"mean": float(samples.mean()), "error": float(error)}
