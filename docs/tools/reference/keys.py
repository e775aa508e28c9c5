"""`keys.md`: the keys of the files that users write to set up a run, a study or a host."""

import re
from itertools import takewhile

from coins_agents.hosting.config import HostConfig, HostLimits
from coins_agents.llm import ModelOptions
from coins_benchmarks.study.settings import EntrantTable, StudyFile
from coins_training import recipe
from docs.tools.reference.commands import model_flags
from docs.tools.reference.parts import code_block, declared_fields, described_in, table

RECIPES = {
    "native": recipe.NativeRecipe,
    "ppo": recipe.PPORecipe,
    "a2c": recipe.A2CRecipe,
    "dqn": recipe.DQNRecipe,
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}
HEADINGS = ["Key", "Default", "Allowed", "Meaning"]


def allowed(schema):
    """Return the choices or the bounds that a key's JSON schema states."""
    parts = schema.get("anyOf", [schema])
    choices = [f"`{choice}`" for part in parts for choice in part.get("enum", ())]
    bounds = [f"{sign} {part[k]:,}" for part in parts for k, sign in BOUNDS.items() if k in part]
    return ", ".join(choices + bounds)


def default_of(field):
    """Return a key's default as TOML spells it, or "" if it has none."""
    if field.is_required():
        return "required"
    if field.default in (None, "", [], {}):
        return ""
    written = str(list(field.default) if isinstance(field.default, dict) else repr(field.default))
    return "`" + written.replace("'", '"').replace("True", "true").replace("False", "false") + "`"


def key_rows(model, meanings=()):
    """Return the cells for each key of a pydantic model: its default, its range and its meaning."""
    schemas = model.model_json_schema()["properties"]
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    return {
        key: [default_of(field), allowed(schemas[key]), field.description or dict(meanings)[key]]
        for key, field in fields.items()
    }


def recipe_rows():
    """Yield a row for each key of any recipe, with the trainers that take it."""
    kinds = (recipe.Recipe, *RECIPES.values())
    fields = [each for kind in kinds for each in kind.model_fields.items()]
    meanings = {key: field.description for key, field in reversed(fields) if field.description}
    by_kind = {name: key_rows(kind, meanings) for name, kind in RECIPES.items()}
    for key in dict(fields):
        cells = {name: rows[key] for name, rows in by_kind.items() if key in rows}
        kinds_by_default = {}
        for name, (default, _, _) in cells.items():
            kinds_by_default.setdefault(default, []).append(name)
        defaults = [f"{value} ({', '.join(names)})" for value, names in kinds_by_default.items()]
        first, bounds, _ = next(iter(cells.values()))
        yield [
            f"`{key}`",
            "all" if len(cells) == len(RECIPES) else ", ".join(cells),
            "; ".join(defaults) if len(defaults) > 1 else first,
            bounds,
            meanings[key],
        ]


def shipped_recipe_rows():
    """Yield a row for each recipe that ships, from the comment at the top of its file."""
    for name, file in recipe.SHIPPED.items():
        comment = takewhile(lambda line: line.startswith("#"), file.read_text().splitlines())
        link = f"[`{name}`](../training/coins_training/recipes/{file.name})"
        yield [link, " ".join(line.removeprefix("#") for line in comment)]


def keys_table(rows):
    """Return the table for the result of `key_rows`."""
    return table(HEADINGS, ([f"`{key}`", *cells] for key, cells in rows.items()))


def page():
    """Yield the paragraphs of `keys.md`."""
    yield "# Keys of recipes, studies and hosts"
    yield "## A recipe"
    yield (
        "A [recipe](training.md#write-a-recipe) needs only the keys that you change. `native` is "
        "our trainer,\nand `ppo`, `a2c` and `dqn` are the algorithms of Stable-Baselines3."
    )
    yield table(["Key", "For", *HEADINGS[1:]], recipe_rows())
    yield "### Shipped recipes"
    yield "To build on one, follow its link, and copy the file."
    yield table(["Name", "Trains"], shipped_recipe_rows())

    yield "## A study file"
    yield described_in("coins_benchmarks.study.settings")
    yield keys_table(key_rows(StudyFile))
    yield "### An entrant"
    yield keys_table(key_rows(EntrantTable))
    yield "### Model options"
    yield "An entrant takes these too, each as one value or as a list."
    helps = {name: re.sub(r" \S+ by default\.$", "", f.help) for name, f in model_flags().items()}
    yield keys_table(key_rows(ModelOptions, helps))

    yield "## A host's config"
    yield described_in("coins_agents.hosting.config")
    rows = key_rows(HostConfig, {"game": ""})
    del rows["game"]  # its fields are written among the others
    yield keys_table(rows)
    yield "### A host's model"
    yield described_in("coins_agents.hosting.model")
    yield "### A host's fixed limits"
    yield code_block(declared_fields(HostLimits))
