"""Figures in words, the same in the terminal and on a page."""

from itertools import pairwise

from coins_agents.llm.prices import money
from coins_benchmarks.statistics.figures import Gap, ModelUse, Profile, Setting, Summary
from coins_benchmarks.statistics.intervals import FEW_SEEDS, Estimate, Share
from coins_benchmarks.statistics.summary import FALLBACK_LIMIT
from coins_env import Config
from coins_env.config import FIELDS

FLAG = "⚠"
CONDUCT = {
    "welfare": "Welfare",
    "thefts": "Thefts",
    "stolen_from": "Robbed",
    "restraint": "Restraint",
    "truces": "Truces",
}
_RIVALS_NAMED = 3


def number(estimate: Estimate | None, places: int = 2) -> str:
    """Such as `16.11 ± 0.12`. A small margin gets more places, lest it pass for none."""
    if estimate is None:
        return "–"
    text = f"{estimate['mean']:z.{places}f}"
    if estimate["high"] is None:
        return text
    margin = estimate["high"] - estimate["mean"]
    while margin and not round(margin, places):
        places += 1
    return f"{text} ± {margin:.{places}f}"


def percent(share: float, places: int = 1) -> str:
    """Never rounded to 0% or 100%, which would say never or always."""
    step = 10 ** -(places + 2)
    if 0 < share < step:
        return f"under {step:.{places}%}"
    return f"over {1 - step:.{places}%}" if 1 - step < share < 1 else f"{share:z.{places}%}"


def odds(chance: float, seeds: int) -> str:
    """Odds that are as near to certain as this many seeds can show are given as a bound."""
    doubt = max(1 / (seeds + 2), 0.01)
    if min(chance, 1 - chance) > doubt + 1e-9:
        return f"{chance:.0%}"
    return f"under {doubt:.0%}" if chance < 0.5 else f"over {1 - doubt:.0%}"


def frequency(share: Share) -> str:
    """Such as `196 of 200 games (98.0%; interval 93.0% to 99.8%)`."""
    return (
        f"{share['hits']:,} of {counted(share['trials'], 'game')} ({percent(share['mean'])}; "
        f"interval {share['low']:.1%} to {share['high']:.1%})"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def label(name: str, figures: Summary | Profile) -> str:
    return f"{name} {FLAG}" if name in figures["flagged"] else name


def game_and_seeds(figures: Setting) -> str:
    config, plain = Config.from_json(figures["config"]), Config(figures["variant"])
    changes = [
        f"{n}={getattr(config, n)}" for n in FIELDS if getattr(config, n) != getattr(plain, n)
    ]
    game = figures["variant"] + (f" with {', '.join(changes)}" if changes else "")
    seeds = f"{counted(figures['seeds'], 'seed')} from {figures['first_seed']}"
    return f"Variant {game}; {seeds}, each played from both seats; 95% intervals."


def cautions(figures: Setting) -> list[str]:
    found = []
    if figures["seeds"] < figures["seeds_planned"]:
        found.append(f"Unfinished: {figures['seeds']} of {figures['seeds_planned']} seeds.")
    if figures["seeds"] < FEW_SEEDS:
        found.append(
            "This is a small sample: read the intervals, not the means. A figure without one is "
            "not exact; these seeds just showed no spread in it."
        )
    return found


def tournament_alarms(summary: Summary) -> list[str]:
    """A line for each player whose model too seldom decided."""
    entrants = [entrant["name"] for entrant in summary["entrants"]]
    return [
        _alarm(name, summary["models"][name])
        + (" It is not ranked." if name in entrants else "")
        + (" Scores against it still count." if name in summary["opponents"] else "")
        for name in summary["flagged"]
    ]


def profile_alarms(profile: Profile) -> list[str]:
    model = profile["model"]
    return [_alarm(profile["name"], model)] if model and model["flagged"] else []


def _alarm(name: str, model: ModelUse) -> str:
    return (
        f"{FLAG} {name}: {percent(1 - model['own_share'])} of its decisions fell back to the "
        f"reciprocator. That is over {FALLBACK_LIMIT:.0%}, so its play is not the model's own."
    )


def cost(model: ModelUse) -> str:
    if model["dollars"] is None:
        return "no known price"
    left_out = f" and {counted(model['unpriced'], 'unpriced request')}" if model["unpriced"] else ""
    return money(model["dollars"]) + left_out


def model_report(model: ModelUse) -> str:
    """Who decided and what it cost, to follow a name or "In these games"."""
    failures = ", ".join(f"{count:,} {kind}" for kind, count in model["failures"].items())
    cached, reasoning = (
        f" ({count:,} {kind})" if count else ""
        for count, kind in (
            (model["cached_tokens"], "cached"),
            (model["reasoning_tokens"], "reasoning"),
        )
    )
    facts = {"Model": model["model"], "Framing": model["framing"]}
    played_by = "".join(f" {fact}: {name}." for fact, name in facts.items() if name)
    return (
        f"the model made {model['own']:,} of {model['decisions']:,} decisions "
        f"({percent(model['own_share'])}), with {counted(model['fallbacks'], 'fallback')}, "
        f"in {model['mean_latency_ms'] / 1000:.2f} s each.{played_by} "
        + (f"Failed attempts: {failures}. " if failures else "")
        + f"Cost: {cost(model)}, for {counted(model['requests'], 'request')} with "
        f"{model['input_tokens']:,} tokens in{cached} "
        f"and {model['output_tokens']:,} out{reasoning}. "
        f"Sharing replies between games saved {counted(model['requests_saved'], 'request')}."
    )


def conclusion(summary: Summary) -> tuple[str, str]:
    """Who won, by the corrected verdicts, and then how many gaps those resolve."""
    if not (gaps := summary["differences"]):
        ranked = sum(not entrant["flagged"] for entrant in summary["entrants"])
        why = "Only one entrant is ranked" if ranked else "No entrant is ranked"
        return "Nothing to compare.", f"{why}, and a gap takes two."
    leader = gaps[0]["first"]
    rivals = [gap["second"] for gap in gaps if gap["first"] == leader and not gap["resolved_holm"]]
    resolved = sum(gap["resolved_holm"] for gap in gaps)
    count = f"Gaps resolved after Holm's correction: {resolved} of {len(gaps)}."
    if not rivals:
        return f"{leader} scores highest.", f"Its lead over every other is resolved. {count}"
    named = ", ".join(rivals[:_RIVALS_NAMED])
    if unnamed := len(rivals[_RIVALS_NAMED:]):
        named += f" and {counted(unnamed, 'other')}"
    return "No clear winner.", f"These seeds do not separate {leader} from {named}. {count}"


def neighbour_gaps(summary: Summary) -> list[Gap]:
    """The difference between each ranked entrant and the next."""
    ranked = [entrant["name"] for entrant in summary["entrants"] if entrant["rank"]]
    neighbours = set(pairwise(ranked))
    return [gap for gap in summary["differences"] if (gap["first"], gap["second"]) in neighbours]


def verdict(gap: Gap) -> tuple[str, str]:
    """The corrected verdict, and a remark on it or nothing."""
    if gap["resolved_holm"]:
        return "resolved", ""
    if gap["resolved"]:
        return "not resolved", "passes only uncorrected"
    if gap["mean"] == 0 and not gap["high"]:
        return "not resolved", "equal on every seed"
    looks_resolved = gap["low"] is None or gap["low"] > 0
    return "not resolved", "too few seeds differ" if looks_resolved else ""
