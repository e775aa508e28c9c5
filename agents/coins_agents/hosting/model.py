"""Which model plays a hosted prompt, and where it is: on the Coworld platform, or off it.

The model is the first that is named by `--model`, the variable below, and the config's `model`. The
default is Claude Haiku 4.5. A name with no service in front goes to the first of these that
applies:

- If `COWORLD_LLM_ENDPOINT` is set, that is the chat-completion server. The variable is
  `COWORLD_LLM_MODEL`.
- If `AWS_ENDPOINT_URL_BEDROCK_RUNTIME` is plain `http:`, it is Coworld's Bedrock sidecar, through
  InvokeModel. The variable is `BEDROCK_MODEL`.
- Otherwise it is Bedrock's Converse, with the same variable.

The first two are Coworld's. There each request carries `X-Coworld-Player-Slot`, each seat keeps to
30 requests a minute, and replies are read leniently. A seat that reaches the platform's spend limit
asks no more.

`coins-player --policy llm:FILE` finds Coworld's model in the same way. `--base-url` bypasses the
platform, and `--model` bypasses its sidecar. `USE_BEDROCK` is a switch for the platform, and is
ignored here.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coins_agents.hosting.config import HostConfig
from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.options import SERVICES

BEDROCK_DEFAULT = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
COWORLD_DEFAULT = "anthropic/claude-haiku-4.5"
ORIGINAL_DEFAULT = "claude-haiku-4-5"  # in the original's configs; neither service knows that name
# The platform's cap for each slot. Its league's prompts were written for a lenient host.
_ON_COWORLD = {"requests_per_minute": 30, "lenient": True}


@dataclass(frozen=True)
class HostModel:
    """The model that plays prompts in a hosted game. A failed request to it never raises."""

    options: ModelOptions
    on_platform: bool

    def make_policy(self, prompt: str, slot: int) -> PromptPolicy:
        """Return the policy that plays `prompt` in a seat. Slow, if boto3 must find credentials."""
        headers = {"X-Coworld-Player-Slot": str(slot)} if self.on_platform else {}
        return PromptPolicy(prompt, self.options, headers=headers, hosted=True)


def choose_model(config: HostConfig, flags: Mapping[str, Any]) -> HostModel:
    """Return the host's model, as the flags, else the variables, else the config name it."""
    gateway = _read_variable("COWORLD_LLM_ENDPOINT")
    service = "openai" if gateway else "bedrock"
    variable = "COWORLD_LLM_MODEL" if gateway else "BEDROCK_MODEL"
    default = COWORLD_DEFAULT if gateway else BEDROCK_DEFAULT
    configured = config.model.strip()
    if configured.lower() == ORIGINAL_DEFAULT:
        configured = ""
    name = (flags.get("model") or _read_variable(variable) or configured or default).strip()
    if not name.lower().startswith(tuple(f"{each}:" for each in SERVICES)):
        name = f"{service}:{name}"
    platform = {} if "base_url" in flags else _platform_options(name, gateway)
    limits = {"request_timeout": config.llm_timeout_seconds, "max_tokens": config.max_output_tokens}
    options = ModelOptions.parse({**limits, **platform, **flags, "model": name})
    return HostModel(options, on_platform=bool(platform))


def platform_model_for_player(flags: Mapping[str, Any]) -> HostModel | None:
    """Return the model that Coworld serves to a player, or None if it serves none or is bypassed.

    A player that names its own model at a plain http Bedrock endpoint means Converse, as at home.
    """
    if "model" in flags and not _read_variable("COWORLD_LLM_ENDPOINT"):
        return None
    model = choose_model(HostConfig.parse("{}"), flags)
    return model if model.on_platform else None


def _platform_options(name: str, gateway: str) -> dict[str, Any]:
    """Return the options that reach model `name` through a Coworld proxy, if one serves it."""
    if name.lower().startswith("openai:"):
        base_url = gateway.rstrip("/").removesuffix("/v1") + "/v1"
        return {"base_url": base_url, **_ON_COWORLD} if gateway else {}
    # Bedrock itself is never plain http. The sidecar is, and it does not serve Converse.
    is_sidecar = _read_variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME").startswith("http:")
    on_bedrock = name.lower().startswith("bedrock:")
    return {"invoke_model": True, **_ON_COWORLD} if is_sidecar and on_bedrock else {}


def _read_variable(name: str) -> str:
    """Return an environment variable without surrounding space, or "" if it is not set."""
    return os.environ.get(name, "").strip()
