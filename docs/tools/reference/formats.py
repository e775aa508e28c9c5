"""`formats.md`: each file and message, as the module that writes it describes it."""

import ast
import functools
import inspect
from typing import get_args, get_type_hints, is_typeddict

from coins_benchmarks import Dilemma, Profile, Review, Summary
from coins_env import Observation, Replay
from coins_env.observations import flat
from coins_training.comparison import Comparison
from coins_training.run import RunSummary
from docs.tools.reference.parts import code_block, declared_fields, described_in, table

FLAT = "The flat observation"
# By part and heading: the modules whose docstrings describe a format, and the types of its JSON.
PARTS = {
    "Games": {
        FLAT: ["coins_env.observations.flat"],
        "The JSON observation": ["coins_env.observations.json_observation", Observation],
        "The replay": ["coins_env.replays.replay", "coins_env.replays.chronicle", Replay],
        "A replay's page": ["coins_env.drawing.page"],
    },
    "Players": {
        "Weights": ["coins_agents.learned.weights"],
        "A framing": ["coins_agents.llm.text.framing"],
        "A talker": ["coins_agents.scripted.talker"],
        "A transcript": ["coins_agents.llm.turn", "coins_agents.llm.transcript"],
        "An export": ["coins_benchmarks.workflows.export_files"],
    },
    "Training": {
        "A run's folder": ["coins_training.run", RunSummary],
        "A sweep's folder": ["coins_training.sweep", Comparison],
        "A league": ["coins_benchmarks.workflows.league"],
    },
    "Studies": {
        "A study's folder": [
            "coins_benchmarks.storage.folder",
            "coins_benchmarks.storage.game_files",
            "coins_benchmarks.analysis.episodes_csv",
        ],
        "The table of decisions": ["coins_benchmarks.analysis.decision_table"],
        "A study's figures": [
            "coins_benchmarks.analysis.figures",
            Summary,
            Profile,
            Dilemma,
            Review,
        ],
    },
    "Hosted games": {
        "The host's routes": ["coins_agents.hosting.server"],
        "A player's frames": ["coins_agents.hosting.protocol"],
        "A spectator's frames": ["coins_agents.hosting.spectators"],
    },
}


def bases_of(shape):
    """Return the typed dicts whose keys a typed dict inherits."""
    [definition] = ast.parse(inspect.getsource(shape)).body  # Python 3.11 forgets them
    bases = [getattr(inspect.getmodule(shape), base.id) for base in definition.bases]
    return [base for base in bases if is_typeddict(base)]


def shapes_in(annotation):
    """Yield each typed dict that a type is or holds, the outer ones first."""
    inner = get_args(annotation)
    if is_typeddict(annotation):
        yield annotation
        inner = [*bases_of(annotation), *get_type_hints(annotation).values()]
    for each in inner:
        yield from shapes_in(each)


@functools.cache
def all_shapes():
    """Return every typed dict that the page describes."""
    sources = [each for part in PARTS.values() for section in part.values() for each in section]
    return {shape for source in sources for shape in shapes_in(source)}


def entry_for(shape):
    """Yield the paragraphs on one typed dict."""
    yield f"#### `{shape.__name__}`"
    yield inspect.getdoc(shape)
    if links := [f"[`{base.__name__}`](#{base.__name__.lower()})" for base in bases_of(shape)]:
        yield f"It has the keys of {' and '.join(links)}, and these:"
    yield code_block(declared_fields(shape))


def flat_rows():
    """Yield a row for each field of the flat observation, but for the other cog's twins."""
    for field in flat.LAYOUT:
        if field.name.startswith("their_"):
            continue
        first = flat.SLICES[field.name].start
        index = f"{first}–{first + field.size - 1}" if field.size > 1 else str(first)
        stored = f"x / {field.scale}" if field.span else f"x / (abs(x) + {field.scale})"
        yield [index, f"`{field.name}`", field.meaning, f"`{stored.removesuffix(' / 1')}`"]


def page():
    """Yield the paragraphs of `formats.md`."""
    yield "# File formats"
    yield (
        "Each stored format names its version, and later releases keep reading it. JSON is UTF-8, "
        "and pairs\nare [seat 0, seat 1]. A reader should ignore the keys that it does not know. "
        "Recipes, study files and\na host's config have [a page of their own](keys.md)."
    )
    described = set()
    for part, sections in PARTS.items():
        yield f"## {part}"
        for heading, sources in sections.items():
            yield f"### {heading}"
            yield from (described_in(source) for source in sources if isinstance(source, str))
            if heading == FLAT:
                yield table(["Index", "Field", "Raw value x", "Stored as"], flat_rows())
            for shape in (shape for source in sources for shape in shapes_in(source)):
                if shape not in described:
                    described.add(shape)
                    yield from entry_for(shape)
