"""A study's provenance in words: its cost, its models' settings, and what should worry a reader."""

import json

from coins_agents.llm.spending.prices import money
from coins_benchmarks.analysis.figures import ModelProvenance, Provenance
from coins_benchmarks.study.origins import Origins
from coins_env.support.text import counted

_CENT_FRACTION = 0.00005  # a smaller sum shows as nothing


def provenance_warnings(provenance: Provenance | None) -> list[str]:
    """Return a warning for each player that several models served, or whose requests timed out."""
    warnings = []
    for name, model in provenance["models"].items() if provenance else ():
        if len(model["served_models"]) > 1:
            warnings.append(
                f"{name} was served by more than one model: {_served_models(model)}. Its figures "
                "pool them. The table of decisions tells them apart, by served_model."
            )
        if model["timeouts"]:
            warnings.append(
                f"{name}: {counted(model['timeouts'], 'reply', 'replies')} came only after a "
                "request had timed out and was sent again. If slow answers differ from quick ones, "
                "its figures are biased. A longer --request-timeout keeps that from new replies."
            )
    return warnings


def total_cost(provenance: Provenance | None) -> str:
    """Say what a study's replies cost, and what else its folder paid for, if it has a model."""
    if not provenance or not provenance["models"]:
        return ""
    dollars = provenance["dollars"]
    text = "No price is known for the study's replies."
    if dollars is not None:
        text = f"The study cost {money(dollars)} in all"
        if provenance["unpriced"]:
            text += f", and {counted(provenance['unpriced'], 'unpriced request')}"
        text += "."
    other = (provenance["folder_dollars"] or 0) - (dollars or 0)
    if other > _CENT_FRACTION:
        text += (
            f" Its folder has spent {money(other)} more, on replies that these games do not use, "
            "such as those of earlier prompts, dropped players and unfinished games."
        )
    return text


def how_asked(model: ModelProvenance, origins: Origins) -> dict[str, str]:
    """Return, under their headings, the lines on how a model was asked, and who answered when."""
    settings = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}"
        for name, value in model["settings"].items()
        if value is not None
    ]
    if "temperature" in model["settings"] and model["settings"]["temperature"] is None:
        settings.append("temperature not set")
    if origins.without_system_text:
        replies = counted(origins.without_system_text, "reply", "replies")
        settings.append(f"the rules went in the user text for {replies}")
    times = dict.fromkeys(
        time[:16].replace("T", " ") for time in (origins.first_reply, origins.last_reply) if time
    )
    lines = {
        "Settings": "; ".join(settings),
        "Served by": _served_models(model),
        "Server": ", ".join(sorted(origins.servers)),
        "Replies dated (UTC)": " to ".join(times),
        "Asked by coins-env": ", ".join(sorted(origins.versions)),
    }
    return {heading: text or "not recorded" for heading, text in lines.items()}


def _served_models(model: ModelProvenance) -> str:
    """List the models that served a player, each with its number of replies."""
    served = model["served_models"].items()
    return ", ".join(f"{name} ({counted(count, 'reply', 'replies')})" for name, count in served)
