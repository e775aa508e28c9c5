"""`commands.md`: every command and flag."""

import inspect

import typer

from coins_agents.hosting import player
from coins_agents.llm import ModelOptions
from coins_env import cli
from docs.tools.reference.parts import described_in, table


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


def page():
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
    yield table(headings, map(row_for, shared.values()))
    yield described_in("coins_agents.llm.flags")
