"""ModelOptions on the command line, the same for every command that fields a prompt.

These apply to `llm:` policies. Each is also an argument of `load_policy`, and a key of a study
file's entrant.

- An option that a service is known not to honour is refused. `anthropic:` takes no reply schema,
  reasoning effort or log-probabilities, and no seed, penalty or service tier in the extra body.
  `gemini:` and `bedrock:` take no log-probabilities, and `bedrock:` no reply schema.
- All policies in a process that use one server and key variable share the limits in flight and per
  minute. After a 429, they all pause for as long as the server asks.
- If a server refuses `max_tokens`, a schema's `maxLength` or a system text, the request is sent
  again in a form that it accepts. A server on this machine is never reached through a proxy.
- Azure's base URL ends in `/openai/v1`. Bedrock's region is `AWS_REGION`, else boto3's, else
  us-west-2. Converse gets the extra body as `additionalModelRequestFields`.
- Cached input is priced at its own rate, reasoning as output, and a reply at the service tier that
  it names. The list of prices is never fetched anew, so upgrade `genai-prices` for a new model.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from coins_agents.llm.options import MODEL_FORMS, ModelOptions


def _flag(name: str, kind: Any, metavar: str | None, meaning: str) -> inspect.Parameter:
    """Return the Typer parameter for a model option. It is None unless the flag is given."""
    default = ModelOptions.model_fields[name].default
    option = typer.Option(
        f"--{name.replace('_', '-')}",
        metavar=metavar,
        help=f"{meaning} {default} by default." if default else meaning,
        rich_help_panel="For llm: policies",
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_FLAGS = (
    _flag("model", str, "MODEL", f"{MODEL_FORMS}."),
    _flag(
        "framing",
        str,
        "NAME|FILE",
        "How the game is told: standard, neutral, compact, or a file of your own.",
    ),
    _flag(
        "base_url",
        str,
        "URL",
        "Where the server is, such as http://127.0.0.1:8080/v1. A bare host gets /v1 added. "
        "For openai: it is OPENAI_BASE_URL if left out.",
    ),
    _flag("lenient", bool, None, "If the reply starts with no answer, play its last one."),
    _flag(
        "reply_schema",
        str,
        "full|intent",
        "Have the server enforce the reply's JSON schema. With intent, it has no say or notes.",
    ),
    _flag(
        "temperature",
        float,
        "T",
        "At most 2, or 1 for bedrock: and anthropic:. Left to the server unless given.",
    ),
    _flag("max_tokens", int, "N", "The length limit of a reply, thinking included."),
    _flag("request_timeout", float, "SECONDS", "The wall-clock limit of each attempt."),
    _flag(
        "max_in_flight",
        int,
        "N",
        "The most requests in flight to one server. For a local one, give its number of slots, "
        "since a wait in its queue counts against the time-out.",
    ),
    _flag("requests_per_minute", int, "N", "The most requests to one server in any minute."),
    _flag("invoke_model", bool, None, "Use Bedrock's InvokeModel in place of Converse."),
    _flag("reasoning_effort", str, "LEVEL", "How hard a reasoning model thinks, such as low."),
    _flag("extra_body", str, "JSON", "More fields for each request, as a JSON object."),
    _flag(
        "key_variable",
        str,
        "NAME",
        "The environment variable with this model's key, or with a bearer token for Bedrock.",
    ),
    _flag(
        "patience",
        float,
        "SECONDS",
        "Wait this long for a failing service, and then stop. A study waits up to 120.",
    ),
    _flag("price", str, "IN,OUT[,CACHED]", "Dollars a million tokens, in place of the list price."),
    _flag("logprobs", bool, None, "Keep the probability that the model gave each intent."),
    _flag("identity", str, "TEXT", "Tells apart models that are served under one name."),
)


def with_model_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the model flags to a Typer command. Those given arrive as its `**model_options`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        unset = {flag.name for flag in _FLAGS if arguments[flag.name] is None}
        command(**{name: value for name, value in arguments.items() if name not in unset})

    own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
    run.__signature__ = inspect.Signature([*own, *_FLAGS])  # type: ignore[attr-defined]
    return run
