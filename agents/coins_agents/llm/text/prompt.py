"""What a model is told. A framing makes it from the JSON observation and the strategy alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

Observation: TypeAlias = Mapping[str, Any]
Messages: TypeAlias = list[dict[str, str]]


class Prompt(NamedTuple):
    system: str
    user: str

    def messages(self) -> Messages:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]
