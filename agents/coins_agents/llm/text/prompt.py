"""What a model is sent. A framing makes it from the JSON observation and the strategy."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

Observation: TypeAlias = Mapping[str, Any]
Messages: TypeAlias = list[dict[str, str]]


class Prompt(NamedTuple):
    """The two texts that a model is sent for one decision."""

    system: str
    user: str

    def messages(self) -> Messages:
        """Return the texts as chat messages. An empty system text is left out."""
        return [{"role": role, "content": text} for role, text in self._asdict().items() if text]

    def without_system(self) -> "Prompt":
        """Return the prompt with both texts in the user's, for a model with no system role."""
        return Prompt("", f"{self.system}\n\n{self.user}")
