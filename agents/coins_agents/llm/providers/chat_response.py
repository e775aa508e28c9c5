"""Reading the body of a chat-completion server's response: a reply, or an error."""

import contextlib
import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError, WrapValidator

from coins_agents.llm.providers.http import Tokens, check_not_blank
from coins_agents.llm.providers.provider import AttemptError, Completion
from coins_agents.llm.text.probabilities import Token, intent_probabilities, intent_tokens

# Finish reasons with which the service, and not the model, ended a reply.
_BROKEN_OFF = (
    *("error", "abort", "aborted", "cancelled", "canceled"),
    *("insufficient_system_resource", "network_error"),
)
_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_TOKENS_KEPT = 4  # from where the intent's name starts: enough to tell any two of ours apart


def _none_if_invalid(value: object, validate: Any) -> Any:
    """Validate a field that we can do without, so that a server's odd form loses no paid reply."""
    try:
        return validate(value)
    except ValidationError:
        return None


_Optional = WrapValidator(_none_if_invalid)


class _ContentPart(BaseModel):
    text: str | None = None
    thinking: "str | list[_ContentPart] | None" = None


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning: object = None  # text, on the servers that we know
    reasoning_content: object = None


class _ListedToken(BaseModel, allow_inf_nan=False):
    token: str
    logprob: Annotated[float | None, _Optional] = None
    top_logprobs: "list[_ListedToken] | None" = None

    def to_token(self) -> Token:
        listed = [*(self.top_logprobs or ()), self]
        return Token(self.token, {t.token: t.logprob for t in listed if t.logprob is not None})


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    tokens: Annotated[list[_ListedToken] | None, _Optional] = Field(
        None, validation_alias=AliasPath("logprobs", "content")
    )


class _Usage(BaseModel, allow_inf_nan=False):
    prompt_tokens: Tokens = 0
    completion_tokens: Tokens = 0
    total_tokens: Tokens = 0
    cached: Tokens = Field(
        0,
        validation_alias=AliasChoices(
            AliasPath("prompt_tokens_details", "cached_tokens"), "prompt_cache_hit_tokens"
        ),
    )
    cache_writes: Tokens = Field(
        0, validation_alias=AliasPath("prompt_tokens_details", "cache_write_tokens")
    )
    reasoning: Tokens = Field(
        0, validation_alias=AliasPath("completion_tokens_details", "reasoning_tokens")
    )
    cost: Annotated[Annotated[float, Field(ge=0)] | None, _Optional] = None  # in dollars


class _ChatResponse(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    service_tier: Annotated[str | None, _Optional] = None

    def bill(self) -> Completion:
        """Return a reply with no text, which holds what the response says that it cost."""
        usage = self.usage or _Usage.model_validate({})
        return Completion(
            input_tokens=usage.prompt_tokens,
            # Some servers leave reasoning out of the completion's count, but not out of the total.
            output_tokens=max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens),
            model=self.model or "",
            cached_tokens=usage.cached,
            cache_write_tokens=usage.cache_writes,
            reasoning_tokens=usage.reasoning,
            service_tier=self.service_tier or "",
            dollars=usage.cost,
        )


class ErrorBody(BaseModel):
    """An error as a body gives it. OpenRouter may put one inside a 200, or inside the choice."""

    message: object = None
    code: object = None


def parse_error(text: str) -> ErrorBody | None:
    """Return the error that a response's body holds, whatever its status, or None."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(text)
        if isinstance(body, list):  # as Gemini sends it
            body = body[0]
        if error := body.get("error") or body["choices"][0].get("error"):
            return ErrorBody(**error) if isinstance(error, dict) else ErrorBody(message=error)
        reason = body["choices"][0]["finish_reason"]
        if reason.lower() in _BROKEN_OFF:
            return ErrorBody(message=f"it broke off its reply with {reason!r}")
    return None


def parse_bill(text: str) -> Completion | None:
    """Return what a failed response says that it cost, as a reply with no text, or None."""
    response = _parse_response(text)
    return response.bill() if response and response.usage else None


def parse_completion(text: str, names: Sequence[str]) -> Completion:
    """Return the reply in the body of a successful response. Raises AttemptError if it has none.

    `names` are the framing's for the intents, whose probabilities are kept if the body has them.
    """
    response = _parse_response(text)
    choice = response.choices[0] if response and response.choices else _Choice.model_validate({})
    finish = (choice.finish_reason or "").lower()
    is_filtered = finish.startswith("content_filter")  # Gemini then sends no message
    if response is None or not (choice.message or is_filtered or finish in _CUT_OFF):
        cause = "the server sent no chat completion"
        raise AttemptError("error", cause, text, maybe_billed=True, bill=parse_bill(text))
    message = choice.message or _Message()
    parts = message.content if isinstance(message.content, list) else []
    thinking = message.reasoning or message.reasoning_content
    reply = response.bill()._replace(
        text=_text_of(message.content or message.refusal),
        declined=bool(message.refusal) or is_filtered,
        thinking=str(thinking or "".join(_text_of(part.thinking) for part in parts)),
        cut_off=finish in _CUT_OFF,
    )
    check_not_blank(reply, has_finish_reason=bool(finish), has_usage=response.usage is not None)
    return _with_probabilities(reply, [each.to_token() for each in choice.tokens or ()], names)


def _with_probabilities(reply: Completion, tokens: list[Token], names: Sequence[str]) -> Completion:
    """Return the reply with its intents' probabilities, and the tokens that they come from."""
    found = intent_tokens(tokens)
    shown = found[0] if found else tokens
    return reply._replace(
        probabilities=intent_probabilities(*found, names) if found else None,
        logprobs=[{"token": t.text, "top": t.logprobs} for t in shown[:_TOKENS_KEPT]] or None,
    )


def _parse_response(text: str) -> _ChatResponse | None:
    """Return a body as a chat response, or None if it is something else."""
    try:
        body = json.loads(text)  # pydantic's own parser refuses surrogates
        return _ChatResponse.model_validate(body)
    except (ValueError, RecursionError):
        return None


def _text_of(content: str | list[_ContentPart] | None) -> str:
    """Return the text of a message's content, which may come in parts."""
    return content if isinstance(content, str) else "".join(p.text or "" for p in content or ())
