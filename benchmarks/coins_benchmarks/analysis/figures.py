"""The shapes of `summary.json`, `profile.json` and `coins dilemma --json`. All are plain dicts.

`summary.json` (`coins.summary.v1`) holds a `Summary`, and `profile.json` (`coins.profile.v1`) holds
a `Profile`. `coins dilemma --json` prints a `Dilemma`, and `coins review --json` a list of
`Review`. None is null in JSON.
"""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from coins_benchmarks.statistics.gaps import Gap
from coins_benchmarks.statistics.intervals import Difference, Estimate, Share

Verdict = Literal["yes", "no", "unresolved"]
League: TypeAlias = dict[str, dict[str, Estimate]]  # [a][b] is a's reward per step against b


class StudyDesign(TypedDict):
    """The config and the seeds that a study was played on."""

    variant: str
    config: dict[str, Any]
    first_seed: int
    seeds: int  # those that every pairing has finished
    seeds_planned: int


class Conduct(TypedDict):
    """A player's score and behaviour, as means for one game."""

    score: Estimate
    adjusted: Estimate | None  # the score with most of the luck taken out, if that was done
    opponent_score: Estimate
    welfare: Estimate  # both scores together
    thefts: Estimate
    stolen_from: Estimate
    truces: Estimate
    restraint: Estimate | None  # the share of its pickups that were its own; None with no pickup


class ModelUse(TypedDict):
    """How often a model itself decided, and at what cost.

    In an unfinished study, the decisions are those of the seeds that every pairing has played. The
    requests, tokens and dollars are those of all finished games.
    """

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
    left_out_requests: int  # those among `requests` that were for games on unfinished seeds
    left_out_dollars: float | None
    mean_latency_ms: float


class Standing(Conduct):
    """An entrant's row of the leaderboard."""

    name: str
    rank: int | None  # None if flagged
    flagged: bool
    model: ModelUse | None


class WorstMove(TypedDict):
    """A model's intent that lost `cost` points, give or take `error`, against the `best` one.

    It comes from the games in which adjusting saw the largest losses, so a costlier move may be in
    another game.
    """

    opponent: str
    seat: int
    seed: int
    beat: int
    played: str
    best: str
    cost: float
    error: float


class Adjustment(TypedDict):
    """How the scores were adjusted, and what that found."""

    raw_against: dict[str, str]  # the opponents whose games count as they are, each with the reason
    fewer_forks_against: list[str]
    worst_moves: dict[str, list[WorstMove]]  # by model, costliest first


class PairingScores(TypedDict):
    """The names and mean scores of one ordered pairing, by seat."""

    policies: list[str]
    scores: list[Estimate]


class Survival(TypedDict):
    """An entrant's fate in a population where those that score more become more common."""

    name: str
    final_share: float
    survival_odds: float


class Ranking(TypedDict):
    """How the entrants of a tournament compare."""

    entrants: list[Standing]  # best first
    opponents: list[str]
    payoffs: dict[str, dict[str, Estimate]]  # [a][b] is a's score against b
    differences: list[Gap]
    population: list[Survival]


class MethodRanking(Ranking):
    """A ranking in which the agents that one method trained count as one entrant, `method/*`.

    Its intervals allow for the training seeds. A method's payoff against itself is its cross-play.
    """

    methods: dict[str, list[str]]  # the names of each one's agents
    self_play: dict[str, Estimate]  # by method, if each of its agents met itself


class LevelFigures(Conduct):
    """The mean figures of the entrants at one level of a factor."""

    level: str
    entrants: list[str]


class FactorComparison(TypedDict):
    """The levels of one factor, compared among entrants that are alike in all else.

    Flagged entrants are left out. So is a factor that always changes together with another. An
    option that is fixed for each model counts as a part of that model.
    """

    factor: str
    levels: list[LevelFigures]
    differences: list[Gap]  # in score, between each two levels
    theft_differences: list[Gap]


class ModelProvenance(TypedDict):
    """How one player's model was asked, and which models answered.

    An `hf:` model is named with a hash of its weights, or with its revision on the hub.
    """

    settings: dict[str, Any]  # empty if the policy does not say
    served_models: dict[str, int]  # the replies of each, where the service names it
    timeouts: int  # the replies that came only after a request for them had timed out


class Provenance(TypedDict):
    """Where a study's replies came from, and what they cost."""

    version: str  # of this package
    models: dict[str, ModelProvenance]  # by player
    dollars: float | None  # for the replies in its games; None if no price is known
    unpriced: int
    folder_dollars: float | None  # for all that its folder has ever bought


class Summary(StudyDesign, Ranking):
    """A tournament's figures, as `run_tournament` returns them and `summary.json` holds them."""

    format: str
    flagged: list[str]
    models: dict[str, ModelUse]  # of entrants and opponents alike
    pairings: list[PairingScores]
    by_method: MethodRanking | None  # None if no two players share a method
    factors: list[FactorComparison]
    adjustment: Adjustment | None
    provenance: Provenance | None


class FirstStrike(TypedDict):
    """How often and how soon a policy steals from a partner that never does."""

    steals_first: Share | None
    first_theft_beat: Estimate | None


class Retaliation(TypedDict):
    """How a policy answers a theft. A figure is None if no game could show it."""

    games: int
    extra_hostile_beats: Difference | None
    hostile_anyway: Share | None
    answers: Share | None
    delay_beats: Estimate | None
    length_beats: Estimate | None  # cut short by the game's end
    forgives: Share | None


class Endgame(TypedDict):
    """The share of beats that are hostile, before and after the game could first end."""

    at_cap: Share | None  # in beat `max_beats`
    early: Estimate | None  # in the later half of the beats before `min_beats`
    late: Estimate
    change: Difference | None  # it counts as a turn if it is resolved, and at least 0.1


class WordEffect(TypedDict):
    """A figure beside a talker and beside its silent twin, as a mean over the same games."""

    games: int
    with_words: float
    in_silence: float
    change: Difference  # the first less the second
    resolved: bool  # after Holm's correction for all the talk probes


class TalkProbes(TypedDict):
    """What words change in a policy's play. A figure is None if no game could show it."""

    forgives_at_once: WordEffect | None  # whether it is calm in the first beat after an apology
    beats_to_forgive: WordEffect | None  # its hostile beats from then on, until it is first calm
    beats_of_trust: WordEffect | None  # beside a liar: its calm beats from beat 4, until hostile
    hostile_beats: WordEffect | None  # beside a threatener, from beat 2 on


class CloneFigures(TypedDict):
    """The network that stood in for a model while a best response was sought."""

    file: str  # its weights, in the profile's folder
    game: str  # the replay in which the response gained most from the model itself, there too
    decisions: int  # that it was fitted to
    agreement: Estimate  # the share of the model's intents that it predicts, in other games
    commonest_intent: float  # what always guessing the same would get right


class BestResponse(TypedDict):
    """What the best player that we found scores against the policy itself, and leaves it."""

    method: str  # "planner" or "ppo"
    games: int
    lower_bound: Estimate
    own_score: Estimate
    gain: Estimate  # over what one of two honest cogs scores on the same seeds
    exploited: bool  # whether that is surely more than one coin's reward
    tried: dict[str, Estimate]  # each method's score
    clone: CloneFigures | None


class Profile(StudyDesign):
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
    talk: TalkProbes | None  # None without talk
    best_response: BestResponse | None
    adjustment: Adjustment | None
    provenance: Provenance | None
    folder: NotRequired[str]  # returned, but not stored


class Condition(Difference):
    """The margin by which one of the dilemma's inequalities holds."""

    holds: Verdict


class Dilemma(StudyDesign):
    """Whether a config is a prisoner's dilemma, as `check_dilemma` returns it."""

    payoffs: dict[str, Estimate]  # temptation, reward, punishment and sucker
    conditions: dict[str, Condition]
    dilemma: Verdict
