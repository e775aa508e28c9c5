"""Figures in words, the same in the terminal and on a page."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import cast

from coins_agents.llm.spending.prices import money
from coins_benchmarks.analysis.figures import (
    FactorComparison,
    ModelUse,
    Profile,
    StudyDesign,
    Summary,
    WorstMove,
)
from coins_benchmarks.analysis.summary import FALLBACK_LIMIT
from coins_benchmarks.forks.review import USUAL_COPIES, Review, costliest_move
from coins_benchmarks.reports.provenance import provenance_warnings
from coins_benchmarks.statistics.gaps import Gap, Lead, deciding_lead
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
MOST_COMPARED = 50  # a table of every entrant with every other stops at this many
FACTORS_NOTE = (
    "A level's figures are means for one game, over entrants that are matched in every other "
    "factor. Gaps are taken seed by seed, with Holm's correction within each factor and figure."
)
# It says "some", since the moves come from only a few of a model's games.
WORST_MOVES_HEADING = "Some moves that cost it points, if the best of five scripts plays on:"
_RIVALS_NAMED = 3
_MOST_LEVEL_PAIRS = 15


def as_shown(summary: Summary) -> Summary:
    """Return the summary as reports show it: with each method's agents as one entrant."""
    return cast(Summary, {**summary, **(summary["by_method"] or {})})


def methods_note(summary: Summary) -> str:
    """Say which entrants stand for several agents, and what their figures mean, if any does."""
    if not summary["by_method"]:
        return ""
    sizes = {len(agents) for agents in summary["by_method"]["methods"].values()}
    how_many = str(min(sizes)) if len(sizes) == 1 else f"{min(sizes)} to {max(sizes)}"
    return (
        f"A name that ends in /* is a method: the mean of its agents from {how_many} training "
        "seeds. Its intervals and gaps allow for the spread between those, as well as for the luck "
        "of the games. Its payoff against itself is cross-play, between different agents. As an "
        "opponent, it counts once for each of its agents."
    )


def payoffs_note(summary: Summary) -> str:
    """Say that the table of payoffs is cut short, if it is; otherwise nothing."""
    if max(len(summary["payoffs"]), len(summary["opponents"])) <= MOST_COMPARED:
        return ""
    return f"Only the first {MOST_COMPARED} rows and columns are shown. summary.json has them all."


def with_margin(estimate: Estimate | None, places: int = 2) -> str:
    """Format an estimate with its 95% margin, such as `16.11 ± 0.12`; a dash for None.

    Both get more places if the margin would otherwise look like zero.
    """
    if estimate is None:
        return "–"
    if estimate["high"] is None:
        return f"{estimate['mean']:z.{places}f}"
    margin = estimate["high"] - estimate["mean"]
    while margin and not round(margin, places):
        places += 1
    return f"{estimate['mean']:z.{places}f} ± {margin:.{places}f}"


def percent(share: float, places: int = 1) -> str:
    """Format a share as a percentage, without rounding it to 0% or 100%."""
    step = 10 ** -(places + 2)
    if 0 < share < step:
        return f"under {step:.{places}%}"
    return f"over {1 - step:.{places}%}" if 1 - step < share < 1 else f"{share:z.{places}%}"


def bounded_percent(chance: float, seeds: int) -> str:
    """Format a chance, as `under 5%` or `over 95%` if this many seeds can show no more."""
    doubt = max(1 / (seeds + 2), 0.01)
    if min(chance, 1 - chance) > doubt + 1e-9:
        return f"{chance:.0%}"
    return f"under {doubt:.0%}" if chance < 0.5 else f"over {1 - doubt:.0%}"


def frequency(share: Share) -> str:
    """Format a share of games, such as `196 of 200 games (98.0%; interval 93.0% to 99.8%)`."""
    return (
        f"{share['hits']:,} of {counted(share['trials'], 'game')} ({percent(share['mean'])}; "
        f"interval {share['low']:.1%} to {share['high']:.1%})"
    )


def marked_name(name: str, figures: Summary | Profile) -> str:
    """Return a player's name, with a warning sign if its model fell back too often."""
    return f"{name} {FLAG}" if name in figures["flagged"] else name


def game_and_seeds(figures: StudyDesign) -> str:
    """Return a sentence that names a study's variant, changed rules and seeds."""
    config = Config.from_json(figures["config"])
    unchanged = Config(figures["variant"])
    changed = [name for name in FIELDS if getattr(config, name) != getattr(unchanged, name)]
    changes = [f"{name}={getattr(config, name)}" for name in changed]
    changes += ["talk"] if config.talk else []
    game = figures["variant"] + (f" with {', '.join(changes)}" if changes else "")
    seeds = f"{counted(figures['seeds'], 'seed')} from {figures['first_seed']}"
    return f"Variant {game}; {seeds}, each played from both seats; 95% intervals."


def sample_size_cautions(figures: StudyDesign) -> list[str]:
    """Return a sentence if the study is unfinished, and one if it has few seeds."""
    sentences = []
    if figures["seeds"] < figures["seeds_planned"]:
        sentences.append(f"Unfinished: {figures['seeds']} of {figures['seeds_planned']} seeds.")
    if figures["seeds"] < FEW_SEEDS:
        sentences.append(
            "This is a small sample: read the intervals, not the means. A figure without one is "
            "not exact; these seeds just showed no spread in it."
        )
    return sentences


def tournament_warnings(summary: Summary) -> list[str]:
    """Return a warning for each player whose model fell back too often, changed or timed out."""
    warnings = []
    for name in summary["flagged"]:
        text = _fallback_warning(name, summary["models"][name])
        if name in summary["payoffs"]:
            text += " It is not ranked."
        if name in summary["opponents"]:
            text += " Scores against it still count."
        warnings.append(text)
    return warnings + provenance_warnings(summary["provenance"])


def profile_warnings(profile: Profile) -> list[str]:
    """Return a warning if the profiled model fell back too often, changed or timed out."""
    model = profile["model"]
    warnings = [_fallback_warning(profile["name"], model)] if model and model["flagged"] else []
    return warnings + provenance_warnings(profile["provenance"])


def _fallback_warning(name: str, model: ModelUse) -> str:
    """Say what share of a player's decisions a script made in place of its model."""
    return (
        f"{FLAG} {name}: {percent(1 - model['own_share'])} of its decisions fell back to the "
        f"reciprocator. That is over {FALLBACK_LIMIT:.0%}, so its play is not the model's own."
    )


def cost(model: ModelUse) -> str:
    """Format what a model's requests cost, and how many of them have no known price."""
    if model["dollars"] is None:
        return "no known price"
    left_out = f" and {counted(model['unpriced'], 'unpriced request')}" if model["unpriced"] else ""
    return money(model["dollars"]) + left_out


def model_report(model: ModelUse) -> str:
    """Describe a model's decisions, failures and cost, to follow a name or "In these games"."""
    failures = ", ".join(f"{count:,} {kind}" for kind, count in model["failures"].items())
    cached = f" ({model['cached_tokens']:,} cached)" if model["cached_tokens"] else ""
    reasoning = f" ({model['reasoning_tokens']:,} reasoning)" if model["reasoning_tokens"] else ""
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
        + _left_out(model)
    )


def _left_out(model: ModelUse) -> str:
    """Say how much of a model's cost went on games that the figures leave out, if any did."""
    if not model["left_out_requests"]:
        return ""
    dollars = f" ({money(model['left_out_dollars'])})" if model["left_out_dollars"] else ""
    return (
        f" The cost includes {counted(model['left_out_requests'], 'request')}{dollars} for games "
        "on unfinished seeds, which the other figures leave out."
    )


def conclusion(summary: Summary) -> tuple[str, str]:
    """Return a headline on who won, by the corrected verdicts, and the grounds for it."""
    gaps = summary["differences"]
    if not gaps:
        ranked = sum(not entrant["flagged"] for entrant in summary["entrants"])
        why = "Only one entrant is ranked" if ranked else "No entrant is ranked"
        return "Nothing to compare.", f"{why}, and a gap takes two."
    ranked_entrants = (entrant for entrant in summary["entrants"] if entrant["rank"])
    leader = max(ranked_entrants, key=lambda e: round((e["adjusted"] or e["score"])["mean"], 9))
    name = leader["name"]
    basis = "Adjusted gaps" if summary["adjustment"] else "Gaps"
    open_gaps = [gap for gap in gaps if not deciding_lead(gap)["resolved_holm"]]
    own = [gap for gap in open_gaps if name in (gap["first"], gap["second"])]
    count = (
        f"{basis} resolved after Holm's correction: {len(gaps) - len(open_gaps)} of {len(gaps)}."
    )
    if not own:
        aside = "" if leader["rank"] == 1 else ", luck aside"
        return f"{name} scores highest{aside}.", f"Its lead over every other is resolved. {count}"
    rivals = [gap["second" if gap["first"] == name else "first"] for gap in own]
    named = _listed(rivals[:_RIVALS_NAMED])
    if len(rivals) > _RIVALS_NAMED:
        named += f" and {counted(len(rivals) - _RIVALS_NAMED, 'other')}"
    return "No clear winner.", f"These seeds do not separate {name} from {named}. {count}"


def _listed(names: Collection[str]) -> str:
    """Join names with commas, or with semicolons if any has a comma of its own."""
    separator = "; " if any("," in name for name in names) else ", "
    return separator.join(names)


def all_gaps(summary: Summary) -> list[Gap]:
    """Return the gap between each two ranked entrants, with the leader first."""
    return [_reversed(gap) if _second_leads(gap) else gap for gap in summary["differences"]]


def neighbour_gaps(summary: Summary) -> list[Gap]:
    """Return the gap between each ranked entrant and the next, with the leader first."""
    ranked = [entrant["name"] for entrant in summary["entrants"] if entrant["rank"]]
    neighbours = set(map(frozenset, pairwise(ranked)))
    return [gap for gap in all_gaps(summary) if {gap["first"], gap["second"]} in neighbours]


def factor_gaps(comparison: FactorComparison) -> list[tuple[Gap, Gap]]:
    """Return the gaps in score and in thefts between a factor's levels, for a table.

    The level that scores more comes first. Of many levels, only one is compared with the rest.
    """
    gaps = zip(comparison["differences"], comparison["theft_differences"], strict=True)
    pairs = [
        (_reversed(score), _reversed(thefts)) if _second_leads(score) else (score, thefts)
        for score, thefts in gaps
    ]
    return pairs if len(pairs) <= _MOST_LEVEL_PAIRS else pairs[: len(comparison["levels"]) - 1]


def factor_gaps_note(comparison: FactorComparison) -> str:
    """Say that some of a factor's gaps are left out, if they are; otherwise nothing."""
    pairs = len(comparison["differences"])
    if pairs <= _MOST_LEVEL_PAIRS:
        return ""
    return f"Only the first level is compared with the rest. summary.json has all {pairs:,} pairs."


def _second_leads(gap: Gap) -> bool:
    """Return whether a gap's second entrant is ahead, by the lead that verdicts go by."""
    return deciding_lead(gap)["mean"] < 0


def _reversed(gap: Gap) -> Gap:
    """Return the same gap, as its second entrant's lead over its first."""
    names = {"first": gap["second"], "second": gap["first"]}
    adjusted = _negated(gap["adjusted"]) if gap["adjusted"] else None
    return cast(Gap, {**_negated(gap), **names, "adjusted": adjusted})


def _negated(lead: Lead) -> Lead:
    """Return a lead with the sign of its mean and its interval changed."""
    low = None if lead["high"] is None else -lead["high"]
    high = None if lead["low"] is None else -lead["low"]
    return {**lead, "mean": -lead["mean"], "low": low, "high": high}


def verdict(gap: Gap) -> tuple[str, str]:
    """Return whether a gap is resolved after correction, and a remark, which may be empty."""
    lead = deciding_lead(gap)
    if lead["resolved_holm"]:
        return "resolved", ""
    if lead["resolved"]:
        return "not resolved", "passes only uncorrected"
    if lead["mean"] == 0 and not lead["high"]:
        return "not resolved", "equal on every seed"
    looks_resolved = lead["low"] is None or lead["low"] > 0 or (lead["high"] or 0) < 0
    return "not resolved", "a gap must show on 6 seeds or more" if looks_resolved else ""


def what_would_resolve(gap: Gap, methods: Collection[str] = ()) -> str:
    """Say what an open gap needs, such as `needs about 35 more seeds`; nothing if it is resolved.

    `methods` are the names that stand for the agents of several training seeds.
    """
    lead = deciding_lead(gap)
    if gap["more_seeds"]:
        rounded_seeds = int(float(f"{gap['more_seeds']:.2g}"))
        dollars = f", {money(gap['more_dollars'])} for these two" if gap["more_dollars"] else ""
        return f"needs about {counted(rounded_seeds, 'more seed')}{dollars}"
    if lead["resolved_holm"] or not lead["high"]:
        return ""
    if gap["first"] in methods or gap["second"] in methods:
        return "needs more seeds or more training seeds"
    return "too close to resolve"


def adjustment_notes(figures: Summary | Profile) -> list[str]:
    """Return a paragraph that explains adjusted scores, then one for each way they fell short."""
    adjustment = figures["adjustment"]
    if not adjustment:
        return []
    sentences = [
        "An adjusted score counts what each move was worth on average over many simulated futures, "
        "in place of how the coins happened to fall. It estimates the same mean as the raw score, "
        "from the same games, with most of the luck gone. With few seeds, its interval may "
        "still be the wider one."
    ]
    by_reason = defaultdict(list)
    for name, reason in adjustment["raw_against"].items():
        by_reason[reason].append(name)
    sentences += [f"Games against {_listed(n)} count raw. {why}" for why, n in by_reason.items()]
    fewer = adjustment["fewer_forks_against"]
    if fewer:
        sentences.append(
            f"Games against {_listed(fewer)} are long or slow to play, so they got fewer forks, "
            "which leaves their intervals wider."
        )
    return sentences


def worst_move(move: WorstMove) -> str:
    """Describe a costly move in one line: where it was played, and what was better."""
    return (
        f"{move['played']} in beat {move['beat']} against {move['opponent']}, seed {move['seed']}: "
        f"{move['best']} was worth {move['cost']:.1f} ± {move['error']:.1f} more"
    )


def review_notes(review: Review) -> list[str]:
    """Return the sentences that go with a review: its method, the costliest move and the luck."""
    sentences = [
        "Each figure is the points that an intent would have earned beyond the one played, with "
        f"its 95% error. Worth depends on who plays on: here that is {review['reference']}, from "
        "the next beat, and another player could value a move differently."
    ]
    fallbacks = [str(move["beat"]) for move in review["beats"] if move["fallback"]]
    if fallbacks:
        beats = "beat" if len(fallbacks) == 1 else "beats"
        sentences.append(f"A fallback script played {beats} {', '.join(fallbacks)} for it.")
    own_move = "move of its own" if fallbacks else "move"
    worst = costliest_move(review)
    if worst:
        sentences.append(
            f"The costliest {own_move} was {worst['played']} in beat {worst['beat']}: "
            f"{worst['best']} was worth {worst['cost']:.1f} ± {worst['error']:.1f} more."
        )
    else:
        sentences.append(f"No {own_move} was clearly costly.")
    luck = review["luck"]
    if luck is not None:
        sentences.append(
            f"Luck accounts for {luck:+z.1f} ± {review['luck_error']:.1f} of the score: such "
            f"moves earn {review['score'] - luck:z.1f} on average."
        )
    else:
        sentences.append("Luck is not given, since it takes games that are played to their ends.")
    if review["forks"] < USUAL_COPIES:
        cut = f", played for {review['horizon']} beats" if review["horizon"] else ""
        sentences.append(
            f"This game is long or its opponent slow, so each intent got {review['forks']} forks"
            f"{cut}, and not the usual {USUAL_COPIES}."
        )
    return sentences
