"""Write the reference pages from the code: python -m docs.tools.reference"""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import typer

from coins_agents.hosting import player
from coins_agents.llm import ModelOptions
from coins_benchmarks.study.settings import EntrantTable, StudyFile
from coins_env import ConfigFields, cli
from coins_training import recipe

DOCS = Path(__file__).parents[1]
NOTICE = "<!-- Made by docs/tools/reference.py. Edit the code, and run `make docs`. -->"
PACKAGES = {
    "coins_env": "environments.md",
    "coins_agents": "policies.md",
    "coins_agents.llm": "prompts.md",
    "coins_training": "training.md",
    "coins_training.native": "algorithms.md",
    "coins_benchmarks": "evaluation.md",
    "coins_benchmarks.export": "text.md#exporting-games",
    "coins_env.classic": "classic.md",
}
# The public names that can have no docstring.
VALUES = {
    "OBSERVATION_FIELDS": "Each field's slice of the flat observation.",
    "OBSERVATION_VERSION": "The version of the flat observation.",
    "__version__": "The package's version, as text.",
    "SCRIPTS": "The four scripts, by name.",
    "STEPS": "The length of a game.",
    "VERSION": "The version of the classic game's rules and observation.",
    "League": "`league[a][b]` is the `Estimate` of a's reward per step against b.",
}
# Members that other modules of ours need, and that are not promised to users.
INTERNAL = {
    "Config": {"from_fields"},
    "ModelOptions": {"parse", "service", "label"},
}
RECIPES = {
    "native": recipe.NativeRecipe,
    "ppo": recipe.PPORecipe,
    "a2c": recipe.A2CRecipe,
    "dqn": recipe.DQNRecipe,
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


def table(headings, rows):
    """Return a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


# Python


def call_of(name, function):
    """Return how a function is called, with its defaults and without its types."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        is_long = each.default is not each.empty and len(repr(each.default)) > 40
        if each.name != "self":
            default = ... if is_long else each.default
            parameters.append(each.replace(annotation=each.empty, default=default))
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def own_bases(kind):
    """Return a class and those of its bases that are ours, the most basic first."""
    return [base for base in reversed(kind.__mro__) if base.__module__.startswith("coins_")]


def fields_of(kind):
    """Yield the source of each public field that a class declares, with any comment beside it."""
    for base in own_bases(kind):
        source = textwrap.dedent(inspect.getsource(base))
        for node in ast.parse(source).body[0].body:
            is_member = isinstance(node, ast.Assign) and hasattr(kind, "__members__")
            if is_member or (isinstance(node, ast.AnnAssign) and node.target.id[0] != "_"):
                lines = source.splitlines()[node.lineno - 1 : node.end_lineno]
                yield textwrap.dedent("\n".join(lines))


def is_internal(kind, name):
    """Return whether a member is left out of the reference, though its name looks public."""
    if kind.__name__ == "CoinsVecEnv":  # its other members are SB3's, or the trainers' own
        return name not in ("add_to_league", "opponents")
    return name in INTERNAL.get(kind.__name__, ())


def members_of(kind):
    """Yield a row for each public method and property of a class."""
    for name in dict.fromkeys(name for base in own_bases(kind) for name in vars(base)):
        member = getattr(kind, name, None)
        is_config_field = name in ConfigFields.__annotations__ or name == "variant"
        if name.startswith(("_", "model_")) or is_config_field or is_internal(kind, name):
            continue
        if inspect.isroutine(member) and not hasattr(member, "attrname"):
            yield f"`{call_of(name, member)}`", inspect.getdoc(member) or ""
        elif isinstance(member, property) or hasattr(member, "attrname"):
            yield f"`{name}`", inspect.getdoc(member) or ""


def entry_for(name, thing):
    """Yield the paragraphs on one public name."""
    yield f"### `{name}`"
    if name in VALUES:
        yield VALUES[name]
        return
    is_class = inspect.isclass(thing)
    if not is_class or any("__init__" in vars(base) for base in own_bases(thing)):
        call = call_of(name, thing)
        if not re.search(r"\b_[a-z]", call):  # such a class is made only by the library
            yield f"`{call}`"
    yield inspect.getdoc(thing)
    if is_class and thing is not ModelOptions and (fields := list(fields_of(thing))):
        yield "```py\n" + "\n".join(fields) + "\n```"
    if is_class and (members := list(members_of(thing))):
        yield table(["Member", "Does or is"], members)


def python_page():
    """Yield the paragraphs of `api.md`."""
    yield "# Python reference"
    yield (
        "These are all the public names and members. Others are internal. Where a function takes "
        "`**fields`,\nthose are [config fields](rules.md#config). Bad input raises `CoinsError`."
    )
    for package, guide in PACKAGES.items():
        module = importlib.import_module(package)
        yield f"## {package}"
        yield f"{inspect.getdoc(module)} See [its guide]({guide})."
        for name in module.__all__:
            yield from entry_for(name, getattr(module, name))


# Commands


def row_for(parameter):
    """Return the cells that describe a command's argument or flag."""
    if parameter.param_type_name == "argument":
        written = parameter.metavar or parameter.name.upper()
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
        written = ", ".join([*parameter.opts, *parameter.secondary_opts]) + value
    default = parameter.show_default if isinstance(parameter.show_default, str) else ""
    if parameter.required:
        default = "required"
    elif not default and parameter.default is not None and parameter.default is not False:
        default = str(parameter.default)
    variables = parameter.envvar or []
    variables = [variables] if isinstance(variables, str) else variables
    also = "".join(f" Also `{variable}`." for variable in variables)
    return [f"`{written}`", default, (parameter.help or "") + also]


def all_commands():
    """Return each command by the words that start it."""
    commands = typer.main.get_command(cli.build_app()).commands
    named = {f"coins {name}": command for name, command in sorted(commands.items())}
    return named | {"coins-player": typer.main.get_command(player.app)}


def model_flags():
    """Return the flags that all commands with a model share, by their names in Python."""
    parameters = all_commands()["coins play"].params
    return {each.name: each for each in parameters if each.name in ModelOptions.model_fields}


def commands_page():
    """Yield the paragraphs of `commands.md`."""
    yield "# Commands"
    yield "Each command takes `--help`, and `coins --version` prints the version."
    headings = ["Argument", "Default", "Meaning"]
    shared = model_flags()
    for name, command in all_commands().items():
        takes_model = shared.keys() <= {each.name for each in command.params}
        own = [each for each in command.params if not (takes_model and each.name in shared)]
        yield f"## {name}"
        yield inspect.cleandoc(command.help)
        yield table(headings, map(row_for, own))
        if takes_model:
            yield "It also takes the [model flags](#model-flags)."
    yield "## Model flags"
    yield "These apply to `llm:` policies. [The guide](prompts.md#models) explains them."
    yield table(headings, map(row_for, shared.values()))


# Keys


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
    return {
        key: [default_of(field), allowed(schemas[key]), field.description or dict(meanings)[key]]
        for key, field in model.model_fields.items()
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


def keys_page():
    """Yield the paragraphs of `keys.md`."""
    headings = ["Key", "Default", "Allowed", "Meaning"]

    def keys_table(model, meanings=()):
        rows = key_rows(model, meanings)
        return table(headings, ([f"`{key}`", *cells] for key, cells in rows.items()))

    yield "# Keys of recipes and study files"
    yield "## A recipe"
    yield (
        "A [recipe](training.md#recipes) needs only the keys that you change. `native` is our "
        "trainer, and `ppo`,\n`a2c` and `dqn` are the algorithms of Stable-Baselines3."
    )
    yield table(["Key", "For", *headings[1:]], recipe_rows())
    yield "## A study file"
    yield "These stand at the top of [a study's TOML file](studies.md#a-toml-file)."
    yield keys_table(StudyFile)
    yield "### An entrant"
    yield keys_table(EntrantTable)
    yield "### Model options"
    yield "An entrant takes these too, each as one value or as [a list](analysis.md#factors)."
    helps = {name: re.sub(r" \S+ by default\.$", "", f.help) for name, f in model_flags().items()}
    yield keys_table(ModelOptions, helps)


def pages():
    """Return the text of each reference page, by its path."""
    made = {"api.md": python_page(), "commands.md": commands_page(), "keys.md": keys_page()}
    return {DOCS / name: "\n\n".join([*parts, NOTICE]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
