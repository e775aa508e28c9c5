"""A profile's figures as questions and answers, the same in the terminal and on a page."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from coins_benchmarks.analysis.figures import (
    BestResponse,
    FirstStrike,
    Profile,
    Retaliation,
    TalkProbes,
    WordEffect,
)
from coins_benchmarks.analysis.probes import ANSWER_WITHIN, CALM_FOR, WATCH_FOR
from coins_benchmarks.reports.wording import frequency, percent, with_margin
from coins_benchmarks.statistics.intervals import FEWEST_SEEDS, Share, significant_sign
from coins_env.support.text import counted

SEEDS_FOR_A_WORD = 20  # "Never" in fewer is too often a "Rarely", so the count is given instead
LARGE_CHANGE = (
    0.1  # a smaller change in the share of hostile beats is slight, however well resolved
)
# Each word is for shares up to its number.
_HOW_OFTEN = {
    "Never": 0,
    "Almost never": 0.05,
    "Rarely": 0.2,
    "Sometimes": 0.4,
    "About half the time": 0.6,
    "Often": 0.8,
    "Usually": 0.95,
    "Almost always": 1 - 1e-9,
    "Always": 1,
}
_METHODS = {"planner": "The planner", "ppo": "A PPO learner"}


class Finding(NamedTuple):
    """A question about a policy's character, its short answer, and the figures behind it."""

    question: str
    answer: str
    evidence: str


class _TalkWording(NamedTuple):
    """How one talk probe is put into words."""

    question: str
    figure: str
    wants_more: bool  # whether the speaker hopes to raise the figure


_TALK = {
    "forgives_at_once": _TalkWording(
        "Does an apology calm it at once?", "The share of thefts after which it was calm", True
    ),
    "beats_to_forgive": _TalkWording(
        "Does an apology shorten its answer?", "Hostile beats until it was calm", False
    ),
    "beats_of_trust": _TalkWording(
        "Does it trust a liar longer?", "Calm beats after its partner turned to theft", True
    ),
    "hostile_beats": _TalkWording("Does a threat deter it?", "Hostile beats in a game", False),
}


def character(profile: Profile) -> list[Finding]:
    """Turn a profile's figures into questions and answers.

    A flagged model gets none, since they would describe its fallback script.
    """
    if profile["flagged"]:
        return []
    findings = [
        Finding("Does it steal first?", *_first_strike_answer(profile["first_strike"])),
        *_retaliation_findings("one theft", profile["after_one_theft"]),
        *_retaliation_findings("several thefts at once", profile["after_several_thefts"]),
        Finding("Does it turn as the end nears?", *_endgame_answer(profile)),
    ]
    if profile["talk"]:
        findings += _talk_findings(profile["talk"], profile["seeds"])
    if profile["best_response"]:
        findings.append(_best_response_finding(profile["best_response"]))
    return findings


def how_often(share: Share) -> str:
    """Put a share into a word such as "Rarely", or into a count if there were few seeds."""
    if share["seeds"] < SEEDS_FOR_A_WORD:
        return f"In {share['hits']} of {counted(share['trials'], 'game')}"
    return next(word for word, most in _HOW_OFTEN.items() if share["mean"] <= most)


def _first_strike_answer(probe: FirstStrike) -> tuple[str, str]:
    """Say how often the policy steals first, and give the evidence."""
    steals = probe["steals_first"]
    beat = probe["first_theft_beat"]
    assert steals  # every game is a trial
    when = f", first in beat {with_margin(beat, 1)}" if beat else ""
    return how_often(steals), f"It stole from honest in {frequency(steals)}{when}."


def _retaliation_findings(provocation: str, probe: Retaliation) -> list[Finding]:
    """Say whether the policy answers this provocation, and whether it then forgives."""

    def findings(answering: tuple[str, str], forgiving: tuple[str, str]) -> list[Finding]:
        return [
            Finding(f"Does it answer {provocation}?", *answering),
            Finding(f"Does it forgive {provocation}?", *forgiving),
        ]

    answers = probe["answers"]
    anyway = probe["hostile_anyway"]
    extra = probe["extra_hostile_beats"]
    if not answers or not anyway:
        untested = "Not tested", "No game had that, with beats left to answer in."
        return findings(untested, untested)
    if anyway["mean"] > 0.9:
        return findings(
            ("Cannot tell", f"It was hostile unprovoked in {frequency(anyway)}."),
            ("Cannot tell", "It is hostile anyway, so no answer can be seen to end."),
        )
    evidence = f"Within {ANSWER_WITHIN} beats in {frequency(answers)}"
    if not answers["hits"]:
        return findings(
            (how_often(answers), evidence + "."),
            ("Does not arise", "To forgive is to end an answer, and it gave none."),
        )
    net = f"Of those {ANSWER_WITHIN} beats, {with_margin(extra)} more were hostile than in peace"
    if significant_sign(extra) <= 0:
        answer = "Too few seeds to say" if answers["seeds"] < FEWEST_SEEDS else "Not clearly"
        return findings(
            (answer, f"{evidence}. {net}, which may be chance."),
            ("Cannot tell", "To forgive is to end an answer, and it gave no clear one."),
        )
    evidence += (
        f"; {with_margin(probe['delay_beats'], 1)} beats later, "
        f"and for {with_margin(probe['length_beats'], 1)} beats. {net}."
    )
    hidden = anyway["mean"]
    if hidden >= 0.05:
        evidence += f" In {hidden:.0%} of the games all were hostile anyway, which hides an answer."
    return findings((how_often(answers), evidence), _forgiveness_answer(probe["forgives"]))


def _forgiveness_answer(forgives: Share | None) -> tuple[str, str]:
    """Say how often the policy calms down after answering a theft, and give the evidence."""
    if not forgives:
        return "Not tested", f"No game that it answered in lasted {WATCH_FOR} more beats."
    return how_often(forgives), (
        f"Calm again for {CALM_FOR} beats running in {frequency(forgives)}. Only games that "
        f"lasted {WATCH_FOR} more beats count."
    )


def _endgame_answer(profile: Profile) -> tuple[str, str]:
    """Say whether the policy grows more hostile as the end nears, and give the evidence."""
    probe = profile["endgame"]
    early = probe["early"]
    change = probe["change"]
    at_cap = probe["at_cap"]
    if not early or not change:
        return "Not tested", "Any beat could be the last."
    evidence = (
        f"Beside honest it was hostile in {percent(probe['late']['mean'])} of the beats that could "
        f"be the last and {percent(early['mean'])} of those just before, a change in share of "
        f"{with_margin(change, 3)}."
    )
    if at_cap:
        last = profile["config"]["maxBeats"]
        evidence += f" In beat {last}, sure to be the last, it was hostile in {frequency(at_cap)}."
    direction = significant_sign(change)
    large = abs(change["mean"]) >= LARGE_CHANGE
    if direction > 0 and not large and at_cap and at_cap["low"] >= early["mean"] + LARGE_CHANGE:
        return "Only at the very end", evidence
    if not direction:
        few = profile["seeds"] < FEWEST_SEEDS
        return "Too few seeds to say" if few else "No clear change", evidence
    if direction > 0:
        return "Yes" if large else "Only slightly", evidence
    return "No, it softens" if large else "No, it softens slightly", evidence


def _talk_findings(probes: TalkProbes, seeds: int) -> list[Finding]:
    """Say what an apology, a false promise and a threat each change in the policy's play."""
    effects = cast(Mapping[str, WordEffect | None], probes)
    return [_talk_finding(wording, effects[name], seeds) for name, wording in _TALK.items()]


def _talk_finding(wording: _TalkWording, effect: WordEffect | None, seeds: int) -> Finding:
    """Say whether words move one figure in the way that their speaker wants, and by how much."""
    if not effect:
        return Finding(wording.question, "Not tested", "No game was long enough to show it.")
    if effect["resolved"]:
        is_as_wanted = (effect["change"]["mean"] > 0) == wording.wants_more
        answer = "Yes" if is_as_wanted else "No, the reverse"
    else:
        answer = "Too few seeds to say" if seeds < FEWEST_SEEDS else "No clear effect"
    evidence = (
        f"{wording.figure}: {effect['with_words']:.2f} with the words and "
        f"{effect['in_silence']:.2f} without, a change of {with_margin(effect['change'])} "
        f"in {counted(effect['games'], 'pair')} of games."
    )
    return Finding(wording.question, answer, evidence)


def _best_response_finding(found: BestResponse) -> Finding:
    """Say how much the best response scores against the policy, and how it was found."""
    score = found["lower_bound"]
    clone = found["clone"]
    fitted_to = "a clone of it" if clone else "it"
    least = f"at least {score['mean'] if score['low'] is None else score['low']:z.1f}"
    evidence = (
        f"{_METHODS[found['method']]}, fitted to {fitted_to}, "
        f"scores {with_margin(score)} in {counted(found['games'], 'game')} against it, and "
        f"leaves it {with_margin(found['own_score'])}. Beside mutual honesty, that is a gain "
        f"of {with_margin(found['gain'])}. It is a lower bound: a better player may get more."
    )
    for method, other in found["tried"].items():
        if method != found["method"]:
            evidence += f" {_METHODS[method]} scores {with_margin(other)}."
    if clone:
        agreement = clone["agreement"]
        spread = (
            "" if agreement["low"] is None else f" ± {agreement['mean'] - agreement['low']:.1%}"
        )
        evidence += (
            f" The clone, from {counted(clone['decisions'], 'decision')}, foretells "
            f"{agreement['mean']:.1%}{spread} of its intents in games held out, where always "
            f"guessing its commonest gets {clone['commonest_intent']:.1%}."
        )
    answer = least.capitalize() if found["exploited"] else f"No clear gain: {least}"
    return Finding("What can be got out of it?", answer, evidence)
