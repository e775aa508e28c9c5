"""Which model plays a hosted prompt, and where it is: on the Coworld platform, or off it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coins_agents.hosting.settings import Settings
from coins_agents.llm import ModelOptions, PromptPolicy

BEDROCK_DEFAULT = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
COWORLD_DEFAULT = "anthropic/claude-haiku-4.5"
ORIGINAL_DEFAULT = "claude-haiku-4-5"  # in the original's configs; neither service knows that name
# The platform's cap for each slot. Its league's prompts were written for a lenient host.
_ON_COWORLD = {"requests_per_minute": 30, "lenient": True}


@dataclass(frozen=True)
class Model:
    options: ModelOptions
    on_platform: bool

    def policy(self, prompt: str, slot: int) -> PromptPolicy:
        """Slow to make, since boto3 looks for credentials."""
        headers = {"X-Coworld-Player-Slot": str(slot)} if self.on_platform else {}
        return PromptPolicy(prompt, self.options, headers=headers, hosted=True)


def choose_model(settings: Settings, flags: Mapping[str, Any]) -> Model:
    """A flag outranks a variable, and a variable outranks the config."""
    gateway = _variable("COWORLD_LLM_ENDPOINT")
    service, variable, default = (
        ("openai", "COWORLD_LLM_MODEL", COWORLD_DEFAULT)
        if gateway
        else ("bedrock", "BEDROCK_MODEL", BEDROCK_DEFAULT)
    )
    configured = (
        "" if settings.model.strip().lower() == ORIGINAL_DEFAULT else settings.model.strip()
    )
    name = (flags.get("model") or _variable(variable) or configured or default).strip()
    if not name.lower().startswith(("bedrock:", "openai:", "hf:")):
        name = f"{service}:{name}"
    platform = {} if "base_url" in flags else _platform_options(name, gateway)
    limits = {
        "request_timeout": settings.llm_timeout_seconds,
        "max_tokens": settings.max_output_tokens,
    }
    options = ModelOptions.parse({**limits, **platform, **flags, "model": name})
    return Model(options, on_platform=bool(platform))


def _platform_options(name: str, gateway: str) -> dict[str, Any]:
    """Empty unless the model is behind one of Coworld's two proxies."""
    if name.lower().startswith("openai:"):
        base_url = gateway.rstrip("/").removesuffix("/v1") + "/v1"
        return {"base_url": base_url, **_ON_COWORLD} if gateway else {}
    # Bedrock itself is never plain http. The sidecar is, and it does not serve Converse.
    is_sidecar = _variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME").startswith("http:")
    on_bedrock = name.lower().startswith("bedrock:")
    return {"invoke_model": True, **_ON_COWORLD} if is_sidecar and on_bedrock else {}


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
