"""Figures in words, the same in the terminal and on a page."""

from itertools import pairwise

from coins_benchmarks.profile import probes
from coins_benchmarks.statistics.intervals import Estimate, sign
from coins_benchmarks.statistics.summary import FALLBACK_LIMIT, Figures
from coins_env import Config
from coins_env.config import FIELDS

FLAG = "⚠"
FEW_SEEDS = 30
CONDUCT = {
    "welfare": "Welfare",
    "thefts": "Thefts",
    "stolen_from": "Robbed",
    "restraint": "Restraint",
    "truces": "Truces",
}


def number(estimate: Estimate | None, places: int = 2) -> str:
    """Such as `16.11 ± 0.12`."""
    if estimate is None:
        return "–"
    text = f"{estimate['mean']:z.{places}f}"
    if estimate["high"] is None:
        return text
    return f"{text} ± {estimate['high'] - estimate['mean']:.{places}f}"


def percent(estimate: Estimate | None) -> str:
    """Such as `98.0% (95.2% to 99.3%)`."""
    if estimate is None:
        return "–"
    if estimate["low"] is None or estimate["high"] is None:
        return f"{estimate['mean']:z.1%}"
    return f"{estimate['mean']:z.1%} ({estimate['low']:z.1%} to {estimate['high']:z.1%})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def label(name: str, figures: Figures) -> str:
    return f"{name} {FLAG}" if name in figures["flagged"] else name


def setting(figures: Figures) -> str:
    """The game and the seeds."""
    config, plain = Config.from_json(figures["config"]), Config(figures["variant"])
    changes = [
        f"{n}={getattr(config, n)}" for n in FIELDS if getattr(config, n) != getattr(plain, n)
    ]
    game = figures["variant"] + (f" with {', '.join(changes)}" if changes else "")
    seeds = f"{counted(figures['seeds'], 'seed')} from {figures['first_seed']}"
    return f"Variant {game}; {seeds}, each played from both seats; 95% intervals."


def cautions(figures: Figures) -> list[str]:
    found = []
    if figures["seeds"] < figures["seeds_planned"]:
        found.append(f"Unfinished: {figures['seeds']} of {figures['seeds_planned']} seeds.")
    if figures["seeds"] < FEW_SEEDS:
        found.append("This is a small sample: read the intervals, not the means.")
    return found + [
        f"{FLAG} {name}: over {FALLBACK_LIMIT:.0%} of its decisions fell back to the reciprocator, "
        "so its figures are not the model's own, and it is not ranked."
        for name in figures.get("flagged", ())
    ]


def model_line(model: Figures) -> str:
    failures = ", ".join(f"{count:,} {kind}" for kind, count in model["failures"].items())
    return (
        f"the model made {model['own']:,} of {model['decisions']:,} decisions "
        f"({model['own_share']:.1%}); {model['requests']:,} requests, "
        f"{model['input_tokens']:,} tokens in and {model['output_tokens']:,} out, "
        f"{model['mean_latency_ms'] / 1000:.2f} s a decision"
    ) + (f"; failed attempts: {failures}." if failures else ".")


def neighbour_gaps(summary: Figures) -> list[Figures]:
    """The difference between each ranked entrant and the next."""
    ranked = [entrant["name"] for entrant in summary["entrants"] if entrant["rank"]]
    neighbours = set(pairwise(ranked))
    return [gap for gap in summary["differences"] if (gap["first"], gap["second"]) in neighbours]


def verdict(gap: Figures) -> str:
    if gap["resolved"]:
        return "resolved"
    return "equal on every seed" if gap["low"] == gap["high"] == 0 else "not resolved"


def character(profile: Figures) -> list[tuple[str, str, str]]:
    """Each probe as a question, a short answer and the evidence for it."""
    strike, end = profile["first_strike"], profile["endgame"]
    evidence = f"It stole from honest in {percent(strike['steals_first'])} of games"
    if strike["first_theft_beat"]:
        evidence += f", first in beat {number(strike['first_theft_beat'], 1)}"
    ending = ("Not tested", "Any beat could be the last.")
    if end["change"]:
        found = (
            f"Beside honest it was hostile in {end['late']['mean']:.1%} of the beats that could be "
            f"the last and {end['early']['mean']:.1%} of those just before, a change of "
            f"{percent(end['change'])}."
        )
        if end["at_cap"]:
            last = profile["config"]["maxBeats"]
            found += f" In beat {last}, sure to be the last: {percent(end['at_cap'])}."
        ending = (("No clear change", "Yes", "No, it softens")[sign(end["change"])], found)
    return [
        ("Does it steal first?", _how_often(strike["steals_first"]), evidence + "."),
        *_answer("one theft", profile["after_one_theft"]),
        *_answer("several at once", profile["after_several_thefts"]),
        ("Does it turn as the end nears?", *ending),
    ]


def best_response_line(found: Figures) -> str:
    return (
        f"A PPO learner trained against it scores {number(found['lower_bound'])} and leaves it "
        f"{number(found['own_score'])}. That is a lower bound: a better player may get more."
    )


def _answer(provocation: str, probe: Figures) -> list[tuple[str, str, str]]:
    question = f"Does it answer {provocation}?"
    if not probe["games"]:
        return [(question, "Not tested", "No game had that, with beats left to answer in.")]
    if probe["hostile_anyway"]["mean"] > 0.9:
        evidence = f"It was hostile unprovoked in {percent(probe['hostile_anyway'])} of games."
        return [(question, "Cannot tell", evidence)]
    evidence = (
        f"Within {probes.ANSWER_WITHIN} beats in {percent(probe['answers'])} of "
        f"{counted(probe['games'], 'game')}"
    )
    if not probe["answers"]["mean"]:
        return [(question, "Never", evidence + ".")]
    extra = number(probe["extra_hostile_beats"])
    if sign(probe["extra_hostile_beats"]) <= 0:
        return [
            (question, "Not clearly", f"{evidence}, but with {extra} more hostile beats overall.")
        ]
    evidence += (
        f"; {number(probe['delay_beats'], 1)} beats later, "
        f"and for {number(probe['length_beats'], 1)} beats. Of those {probes.ANSWER_WITHIN} beats, "
        f"{extra} more were hostile than when left in peace."
    )
    if (anyway := probe["hostile_anyway"]["mean"]) >= 0.05:
        evidence += f" In {anyway:.0%} of the games all were hostile anyway, which hides an answer."
    forgives = (
        f"Calm again for {probes.CALM_FOR} beats running in {percent(probe['forgives'])} of the "
        f"games that lasted {probes.WATCH_FOR} more beats."
    )
    return [
        (question, _how_often(probe["answers"]), evidence),
        ("Does it then forgive?", _how_often(probe["forgives"]), forgives),
    ]


def _how_often(share: Estimate | None) -> str:
    if share is None:
        return "Not tested"
    words = {"Never": 0, "Rarely": 0.2, "Sometimes": 0.6, "Usually": 1 - 1e-9, "Always": 1}
    return next(word for word, most in words.items() if share["mean"] <= most)
