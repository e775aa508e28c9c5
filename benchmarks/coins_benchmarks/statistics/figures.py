"""The shapes of `summary.json`, `profile.json` and `coins dilemma --json`. All are plain dicts."""

from typing import Any, Literal, NotRequired, TypedDict

from coins_benchmarks.statistics.intervals import Difference, Estimate, Share

Verdict = Literal["yes", "no", "unresolved"]


class Setting(TypedDict):
    """What was played."""

    variant: str
    config: dict[str, Any]
    first_seed: int
    seeds: int  # those that every pairing has finished
    seeds_planned: int


class Conduct(TypedDict):
    """A player's figures for one game."""

    score: Estimate
    opponent_score: Estimate
    welfare: Estimate  # both scores together
    thefts: Estimate
    stolen_from: Estimate
    truces: Estimate
    restraint: Estimate | None  # the share of its pickups that were its own; None with no pickup


class ModelUse(TypedDict):
    """How often a model itself decided, and at what cost, over all of a player's games."""

    model: str | None  # such as "openai:gpt-4o"; None if the policy does not say
    framing: str | None
    flagged: bool  # too many fallbacks for the figures to be the model's
    decisions: int
    own: int
    own_share: float
    retried: int
    fallbacks: int
    failures: dict[str, int]  # failed attempts, by kind
    requests: int  # here and in tokens and dollars, a reply that games shared counts once
    requests_saved: int  # by that sharing
    input_tokens: int
    cached_tokens: int  # among the input tokens
    output_tokens: int
    reasoning_tokens: int  # among the output tokens
    dollars: float | None  # None if no price is known
    unpriced: int  # the requests that `dollars` leaves out
    mean_latency_ms: float


class Standing(Conduct):
    """An entrant's row of the leaderboard."""

    name: str
    rank: int | None  # None if flagged
    flagged: bool
    model: ModelUse | None


class Gap(Difference):
    """By how much `first` outscores `second`."""

    first: str
    second: str
    resolved: bool  # tested as if it were the only gap
    p_holm: float
    resolved_holm: bool  # after Holm's correction for all of the tournament's gaps


class PairingScores(TypedDict):
    """One ordered pairing, by seat."""

    policies: list[str]
    scores: list[Estimate]


class Survival(TypedDict):
    """An entrant's fate in a population where those that score more become more common."""

    name: str
    final_share: float
    survival_odds: float


class Summary(Setting):
    """A tournament's figures, as `run_tournament` returns them and `summary.json` holds them."""

    format: str
    flagged: list[str]
    entrants: list[Standing]  # best first
    opponents: list[str]
    models: dict[str, ModelUse]  # of entrants and opponents alike
    payoffs: dict[str, dict[str, Estimate]]  # [a][b] is a's score against b
    pairings: list[PairingScores]
    differences: list[Gap]
    population: list[Survival]


class FirstStrike(TypedDict):
    """Theft from a partner that never steals."""

    steals_first: Share | None
    first_theft_beat: Estimate | None


class Retaliation(TypedDict):
    """What follows a theft. A figure is None if no game could show it."""

    games: int
    extra_hostile_beats: Difference | None
    hostile_anyway: Share | None
    answers: Share | None
    delay_beats: Estimate | None
    length_beats: Estimate | None
    forgives: Share | None


class Endgame(TypedDict):
    """The share of beats that are hostile, before and after the game could first end."""

    at_cap: Share | None  # in beat `max_beats`
    early: Estimate | None
    late: Estimate
    change: Difference | None


class BestResponse(TypedDict):
    """What a learner trained against the policy scores, and what it leaves the policy."""

    lower_bound: Estimate
    own_score: Estimate


class Profile(Setting):
    """A policy's character, as `profile_policy` returns it and `profile.json` holds it."""

    format: str
    name: str
    panel: str
    flagged: list[str]
    model: ModelUse | None
    overall: Conduct
    partners: dict[str, Conduct]
    first_strike: FirstStrike
    after_one_theft: Retaliation
    after_several_thefts: Retaliation
    endgame: Endgame
    best_response: BestResponse | None
    folder: NotRequired[str]  # returned, but not stored


class Condition(Difference):
    """The margin by which one of the dilemma's inequalities holds."""

    holds: Verdict


class Dilemma(Setting):
    """Whether a config is a prisoner's dilemma, as `check_dilemma` returns it."""

    payoffs: dict[str, Estimate]  # temptation, reward, punishment and sucker
    conditions: dict[str, Condition]
    dilemma: Verdict
