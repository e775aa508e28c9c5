"""A profile's figures as questions and answers, the same in the terminal and on a page."""

from typing import NamedTuple

from coins_benchmarks.analysis.figures import BestResponse, FirstStrike, Profile, Retaliation
from coins_benchmarks.analysis.probes import ANSWER_WITHIN, CALM_FOR, WATCH_FOR
from coins_benchmarks.reports.wording import frequency, number, percent
from coins_benchmarks.statistics.intervals import FEWEST_SEEDS, Share, sign
from coins_env.support.text import counted

SEEDS_FOR_A_WORD = 20  # "Never" in fewer is too often a "Rarely", so the count is given instead
REAL_TURN = 0.1  # a smaller change in the share of hostile beats is slight, however well resolved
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


class Finding(NamedTuple):
    question: str
    answer: str
    evidence: str


def character(profile: Profile) -> list[Finding]:
    """What the probes found. Nothing for a flagged model: they would describe its fallback."""
    if profile["flagged"]:
        return []
    return [
        Finding("Does it steal first?", *_first_strike(profile["first_strike"])),
        *_retaliation("one theft", profile["after_one_theft"]),
        *_retaliation("several thefts at once", profile["after_several_thefts"]),
        Finding("Does it turn as the end nears?", *_endgame(profile)),
        *([_best_response(found)] if (found := profile["best_response"]) else []),
    ]


def how_often(share: Share) -> str:
    if share["seeds"] < SEEDS_FOR_A_WORD:
        return f"In {share['hits']} of {counted(share['trials'], 'game')}"
    return next(word for word, most in _HOW_OFTEN.items() if share["mean"] <= most)


def _first_strike(probe: FirstStrike) -> tuple[str, str]:
    steals, beat = probe["steals_first"], probe["first_theft_beat"]
    assert steals  # every game is a trial
    when = f", first in beat {number(beat, 1)}" if beat else ""
    return how_often(steals), f"It stole from honest in {frequency(steals)}{when}."


def _retaliation(provocation: str, probe: Retaliation) -> list[Finding]:
    question = f"Does it answer {provocation}?"
    answers, anyway, extra = probe["answers"], probe["hostile_anyway"], probe["extra_hostile_beats"]
    if not answers or not anyway:
        return [Finding(question, "Not tested", "No game had that, with beats left to answer in.")]
    if anyway["mean"] > 0.9:
        evidence = f"It was hostile unprovoked in {frequency(anyway)}."
        return [Finding(question, "Cannot tell", evidence)]
    evidence = f"Within {ANSWER_WITHIN} beats in {frequency(answers)}"
    if not answers["hits"]:
        return [Finding(question, how_often(answers), evidence + ".")]
    net = f"Of those {ANSWER_WITHIN} beats, {number(extra)} more were hostile than in peace"
    if sign(extra) <= 0:
        answer = "Too few seeds to say" if answers["seeds"] < FEWEST_SEEDS else "Not clearly"
        return [Finding(question, answer, f"{evidence}. {net}, which may be chance.")]
    evidence += (
        f"; {number(probe['delay_beats'], 1)} beats later, "
        f"and for {number(probe['length_beats'], 1)} beats. {net}."
    )
    if (hidden := anyway["mean"]) >= 0.05:
        evidence += f" In {hidden:.0%} of the games all were hostile anyway, which hides an answer."
    return [
        Finding(question, how_often(answers), evidence),
        Finding(f"Does it forgive {provocation}?", *_forgiveness(probe["forgives"])),
    ]


def _forgiveness(forgives: Share | None) -> tuple[str, str]:
    if not forgives:
        return "Not tested", f"No game that it answered in lasted {WATCH_FOR} more beats."
    return how_often(forgives), (
        f"Calm again for {CALM_FOR} beats running in {frequency(forgives)}. Only games that "
        f"lasted {WATCH_FOR} more beats count."
    )


def _endgame(profile: Profile) -> tuple[str, str]:
    probe = profile["endgame"]
    early, change, at_cap = probe["early"], probe["change"], probe["at_cap"]
    if not early or not change:
        return "Not tested", "Any beat could be the last."
    evidence = (
        f"Beside honest it was hostile in {percent(probe['late']['mean'])} of the beats that could "
        f"be the last and {percent(early['mean'])} of those just before, a change in share of "
        f"{number(change, 3)}."
    )
    if at_cap:
        last = profile["config"]["maxBeats"]
        evidence += f" In beat {last}, sure to be the last, it was hostile in {frequency(at_cap)}."
    direction, large = sign(change), abs(change["mean"]) >= REAL_TURN
    if direction > 0 and not large and at_cap and at_cap["low"] >= early["mean"] + REAL_TURN:
        return "Only at the very end", evidence
    if not direction:
        few = profile["seeds"] < FEWEST_SEEDS
        return "Too few seeds to say" if few else "No clear change", evidence
    if direction > 0:
        return "Yes" if large else "Only slightly", evidence
    return "No, it softens" if large else "No, it softens slightly", evidence


def _best_response(found: BestResponse) -> Finding:
    score, clone, methods = found["lower_bound"], found["clone"], {"ppo": "A PPO learner"}
    least = f"at least {score['mean'] if score['low'] is None else score['low']:z.1f}"
    evidence = (
        f"{methods.get(found['method'], 'The planner')}, fitted to {'a clone of ' * bool(clone)}"
        f"it, scores {number(score)} in {counted(found['games'], 'game')} against it, and "
        f"leaves it {number(found['own_score'])}. Beside mutual honesty, that is a gain "
        f"of {number(found['gain'])}. It is a lower bound: a better player may get more."
    )
    for method, other in found["tried"].items():
        if method != found["method"]:
            evidence += f" {methods.get(method, 'The planner')} scores {number(other)}."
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
