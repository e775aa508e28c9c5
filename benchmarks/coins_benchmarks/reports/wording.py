"""Figures in words, the same in the terminal and on a page."""

from collections import defaultdict
from itertools import pairwise

from coins_agents.llm.spending.prices import money
from coins_benchmarks.analysis.figures import (
    Gap,
    Lead,
    ModelUse,
    Profile,
    StudyDesign,
    Summary,
    WorstMove,
)
from coins_benchmarks.analysis.summary import FALLBACK_LIMIT
from coins_benchmarks.forks.review import USUAL_COPIES, Review
from coins_benchmarks.statistics.intervals import FEW_SEEDS, Estimate, Share
from coins_env import Config
from coins_env.config import FIELDS
from coins_env.support.text import counted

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


def label(name: str, figures: Summary | Profile) -> str:
    return f"{name} {FLAG}" if name in figures["flagged"] else name


def game_and_seeds(figures: StudyDesign) -> str:
    config, plain = Config.from_json(figures["config"]), Config(figures["variant"])
    changes = [
        f"{n}={getattr(config, n)}" for n in FIELDS if getattr(config, n) != getattr(plain, n)
    ]
    game = figures["variant"] + (f" with {', '.join(changes)}" if changes else "")
    seeds = f"{counted(figures['seeds'], 'seed')} from {figures['first_seed']}"
    return f"Variant {game}; {seeds}, each played from both seats; 95% intervals."


def cautions(figures: StudyDesign) -> list[str]:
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
    ranked_entrants = (entrant for entrant in summary["entrants"] if entrant["rank"])
    leader = max(ranked_entrants, key=lambda e: round((e["adjusted"] or e["score"])["mean"], 9))
    name, basis = leader["name"], "Adjusted gaps" if summary["adjustment"] else "Gaps"
    open_gaps = [gap for gap in gaps if not finest(gap)["resolved_holm"]]
    own = [gap for gap in open_gaps if name in (gap["first"], gap["second"])]
    count = (
        f"{basis} resolved after Holm's correction: {len(gaps) - len(open_gaps)} of {len(gaps)}."
    )
    if not own:
        aside = ", luck aside" * (leader["rank"] != 1)
        return f"{name} scores highest{aside}.", f"Its lead over every other is resolved. {count}"
    rivals = [gap["second" if gap["first"] == name else "first"] for gap in own]
    named = ", ".join(rivals[:_RIVALS_NAMED])
    if unnamed := len(rivals[_RIVALS_NAMED:]):
        named += f" and {counted(unnamed, 'other')}"
    return "No clear winner.", f"These seeds do not separate {name} from {named}. {count}"


def finest(gap: Gap) -> Lead:
    """The figure that verdicts go by."""
    return gap["adjusted"] or gap


def neighbour_gaps(summary: Summary) -> list[Gap]:
    """The difference between each ranked entrant and the next."""
    ranked = [entrant["name"] for entrant in summary["entrants"] if entrant["rank"]]
    neighbours = set(pairwise(ranked))
    return [gap for gap in summary["differences"] if (gap["first"], gap["second"]) in neighbours]


def verdict(gap: Gap) -> tuple[str, str]:
    """The corrected verdict, and a remark on it or nothing."""
    if (lead := finest(gap))["resolved_holm"]:
        return "resolved", f"for {gap['second']}" * (lead["mean"] < 0)
    if lead["resolved"]:
        return "not resolved", "passes only uncorrected"
    if lead["mean"] == 0 and not lead["high"]:
        return "not resolved", "equal on every seed"
    looks_resolved = lead["low"] is None or lead["low"] > 0 or (lead["high"] or 0) < 0
    return "not resolved", "too few seeds differ" if looks_resolved else ""


def to_resolve(gap: Gap) -> str:
    """Such as `needs about 35 more seeds, $1.20`; nothing for a gap that is resolved."""
    if not (seeds := gap["more_seeds"]):
        lead = finest(gap)
        return "too close to resolve" * bool(not lead["resolved_holm"] and lead["high"])
    dollars = f", {money(gap['more_dollars'])}" if gap["more_dollars"] else ""
    return f"needs about {counted(int(float(f'{seeds:.2g}')), 'more seed')}{dollars}"


def adjusting(figures: Summary | Profile) -> list[str]:
    """What an adjusted score is, and then where it fell short."""
    if not (adjustment := figures["adjustment"]):
        return []
    found = [
        "An adjusted score counts what each move was worth on average over many simulated futures, "
        "in place of how the coins happened to fall. It estimates the same mean as the raw score, "
        "from the same games, with most of the luck gone."
    ]
    by_reason = defaultdict(list)
    for name, reason in adjustment["raw_against"].items():
        by_reason[reason].append(name)
    found += [f"Games against {', '.join(n)} count raw. {why}" for why, n in by_reason.items()]
    if fewer := adjustment["fewer_forks_against"]:
        found.append(
            f"Games against {', '.join(fewer)} are long or slow to play, so they got fewer forks, "
            "which leaves their intervals wider."
        )
    return found


def worst_move(move: WorstMove) -> str:
    return (
        f"{move['played']} in beat {move['beat']} against {move['opponent']}, seed {move['seed']}: "
        f"{move['best']} was worth {move['cost']:.1f} ± {move['error']:.1f} more"
    )


def review_findings(review: Review) -> list[str]:
    found = [
        "Each figure is the points that an intent would have earned beyond the one played, with "
        f"its 95% error. Worth depends on who plays on: here that is {review['reference']}, from "
        "the next beat, and another player could value a move differently."
    ]
    if costly := [move for move in review["beats"] if move["costly"]]:
        worst = max(costly, key=lambda move: move["cost"])
        found.append(
            f"The costliest move was {worst['played']} in beat {worst['beat']}: {worst['best']} "
            f"was worth {worst['cost']:.1f} ± {worst['error']:.1f} more."
        )
    else:
        found.append("No move was clearly costly.")
    if (luck := review["luck"]) is not None:
        found.append(
            f"Luck accounts for {luck:+z.1f} ± {review['luck_error']:.1f} of the score: such "
            f"moves earn {review['score'] - luck:z.1f} on average."
        )
    else:
        found.append("Luck is not given, since it takes games that are played to their ends.")
    if review["forks"] < USUAL_COPIES:
        cut = f", played for {review['horizon']} beats" if review["horizon"] else ""
        found.append(
            f"This game is long or its opponent slow, so each intent got {review['forks']} forks"
            f"{cut}, and not the usual {USUAL_COPIES}."
        )
    return found
