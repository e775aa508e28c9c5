"""`bedrock:ID`: Amazon Bedrock through boto3."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.http import (
    MAX_REPLY_BYTES,
    Tokens,
    check_not_blank,
    http_failure,
    is_filter_refusal,
    is_on_this_machine,
    proxy_remark,
    refuses_system_text,
)
from coins_agents.llm.providers.provider import (
    SLOW_REPLY_FACTOR,
    AttemptError,
    Completion,
    RephraseError,
    read_key,
    without_keys,
)
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError

_CREDENTIALS = (
    "Set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
    "for an account that may call this model."
)
_DECLINED = ("guardrail_intervened", "content_filtered", "refusal")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_BROKEN_OFF = ("malformed_model_output", "malformed_tool_use")
# An error's code outranks its status: InvokeModel reports a spent quota as a 400.
_STATUS_MEANT = {
    "ThrottlingException": 429,
    "ServiceQuotaExceededException": 429,
    "ModelNotReadyException": 429,
    "ModelTimeoutException": 408,
}


def _either(converse: str, invoke: str) -> AliasChoices:
    """Return the alias of a field that Converse and InvokeModel put at different dotted paths."""
    return AliasChoices(*(AliasPath(*path.split(".")) for path in (converse, invoke)))


class _Block(BaseModel):
    text: str | None = None  # reasoning and tool blocks have none
    thinking: str | None = Field(
        None, validation_alias=_either("reasoningContent.reasoningText.text", "thinking")
    )


class _BedrockResponse(BaseModel):
    """A response of Converse or of InvokeModel."""

    blocks: list[_Block] | None = Field(
        validation_alias=_either("output.message.content", "content")
    )
    stop: str | None = Field(None, validation_alias=_either("stopReason", "stop_reason"))
    model: str | None = None
    tier: str | None = Field(
        None, validation_alias=_either("serviceTier.type", "usage.service_tier")
    )
    read: Tokens = Field(0, validation_alias=_either("usage.inputTokens", "usage.input_tokens"))
    cached: Tokens = Field(
        0, validation_alias=_either("usage.cacheReadInputTokens", "usage.cache_read_input_tokens")
    )
    cache_writes: Tokens = Field(
        0,
        validation_alias=_either(
            "usage.cacheWriteInputTokens", "usage.cache_creation_input_tokens"
        ),
    )
    written: Tokens = Field(
        0, validation_alias=_either("usage.outputTokens", "usage.output_tokens")
    )


class BedrockProvider:
    """Sends a prompt to Bedrock."""

    def __init__(self, options: ModelOptions, headers: Mapping[str, str]) -> None:
        self._options = options
        try:
            self._client, self._credentials = _connect(options)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise CoinsError(f"Cannot use Bedrock: {error}. {_CREDENTIALS}") from None
        self.server = self._client.meta.endpoint_url
        self._takes_system_text = True
        if options.key_variable:
            headers = {**headers, "Authorization": f"Bearer {read_key(options.key_variable)}"}

        def add_headers(params: dict[str, Any], **_: Any) -> None:
            params["headers"].update(headers)

        self._client.meta.events.register("before-call.bedrock-runtime", add_headers)

    def __call__(self, prompt: Prompt, luck: float, seconds: float) -> Completion:
        route = self._invoke if self._options.invoke_model else self._converse
        is_merged = not self._takes_system_text
        if is_merged:
            prompt = prompt.without_system()
        try:
            answer = _BedrockResponse.model_validate(route(prompt))
        except exceptions.ClientError as error:
            if prompt.system and refuses_system_text(str(error)):
                self._takes_system_text = False
                raise RephraseError from None
            if is_filter_refusal(error.response["ResponseMetadata"]["HTTPStatusCode"], str(error)):
                return Completion(declined=True)
            raise self._error_for(error.response) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError) as error:
            raise TimeoutError from error
        except exceptions.ParamValidationError as error:
            cause = "boto3 refused the request"
            fix = "A newer boto3 may know this option."
            raise AttemptError("refused", cause, str(error), fix, fatal=True) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            fix = f"Check AWS_REGION, and that {self.server} can be reached."
            fix += proxy_remark(self.server)
            cause = "the connection failed"
            reached = isinstance(error, exceptions.HTTPClientError)
            raise AttemptError("error", cause, str(error), fix, maybe_billed=reached) from None
        except exceptions.BotoCoreError as error:  # credentials that expired, for the most part
            cause = f"boto3 raised {type(error).__name__}"
            raise AttemptError("error", cause, str(error), _CREDENTIALS) from None
        except Exception:  # botocore's parser trips in many ways over a body of the wrong shape
            cause = "the server sent no Bedrock answer"
            raise AttemptError("error", cause, maybe_billed=True) from None
        blocks = answer.blocks or ()
        reply = Completion(
            "".join(block.text or "" for block in blocks),
            answer.read + answer.cached + answer.cache_writes,  # Bedrock counts the three apart
            answer.written,
            declined=answer.stop in _DECLINED,
            thinking="".join(block.thinking or "" for block in blocks),
            cut_off=answer.stop in _CUT_OFF,
            model=answer.model or "",
            cached_tokens=answer.cached,
            cache_write_tokens=answer.cache_writes,
            service_tier=answer.tier or "",
            system_in_user=is_merged,
        )
        if answer.stop in _BROKEN_OFF:
            cause = f"the service ended the reply with {answer.stop}"
            raise AttemptError("error", cause, maybe_billed=True, bill=reply)
        check_not_blank(reply, bool(answer.stop), has_usage="read" in answer.model_fields_set)
        return reply

    def _converse(self, prompt: Prompt) -> Any:
        """Send the prompt through Converse, and return the response."""
        effort = self._options.reasoning_effort
        optional = {
            "system": [{"text": prompt.system}] if prompt.system else None,
            "outputConfig": {"effort": effort} if effort else None,
            "additionalModelRequestFields": self._options.extra_body,
        }
        return self._client.converse(
            modelId=self._options.model_name,
            messages=[{"role": "user", "content": [{"text": prompt.user}]}],
            inferenceConfig=self._sampling("maxTokens"),
            **{name: value for name, value in optional.items() if value},
        )

    def _invoke(self, prompt: Prompt) -> Any:
        """Send the prompt through InvokeModel, the only route that Coworld's sidecar serves."""
        body = {
            **(self._options.extra_body or {}),
            "anthropic_version": "bedrock-2023-05-31",
            **({"system": prompt.system} if prompt.system else {}),
            "messages": [{"role": "user", "content": prompt.user}],
            **self._sampling("max_tokens"),
        }
        if effort := self._options.reasoning_effort:
            body["output_config"] = {"effort": effort}
        response = self._client.invoke_model(
            modelId=self._options.model_name, contentType="application/json", body=json.dumps(body)
        )
        with closing(response["body"]) as stream:
            return json.loads(stream.read(MAX_REPLY_BYTES))

    def _sampling(self, length_key: str) -> dict[str, float]:
        """Return the request's temperature, and its length limit under `length_key`."""
        settings = {length_key: self._options.max_tokens, "temperature": self._options.temperature}
        return {key: value for key, value in settings.items() if value is not None}

    def _error_for(self, response: dict[str, Any]) -> AttemptError:
        """Return the error for a response that boto3 raised a ClientError for."""
        about = response["ResponseMetadata"]
        region = self._client.meta.region_name
        # A complaint about a signature quotes the request, whose keys may be from a profile.
        keys = self._credentials.get_frozen_credentials()[:3] if self._credentials else ()
        error = response.get("Error", {})
        variable = self._options.key_variable
        return http_failure(
            _STATUS_MEANT.get(error.get("Code"), about["HTTPStatusCode"]),
            about["HTTPHeaders"],
            without_keys(str(error.get("Message") or ""), *keys),
            f"Set {variable} to a key that may call this model." if variable else _CREDENTIALS,
            f"Check that {self._options.model_name!r} is the ID of a model or inference profile "
            f"in {region}; AWS_REGION picks another region.",
            proxy_remark(self.server),
        )


def _connect(options: ModelOptions) -> tuple[Any, Any]:
    """Return boto3's client, and the credentials that it signs with if it has no bearer token."""
    # A session of its own, since the default one is not thread-safe. boto3 ignores AWS_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    endpoint = options.base_url or os.environ.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "")
    # botocore prefers the token to keys even when it is empty, and then refuses plain http.
    bearer = os.environ.get("AWS_BEARER_TOKEN_BEDROCK") and not endpoint.startswith("http:")
    signature = None if bearer else "v4"
    if options.key_variable:
        signature = UNSIGNED
    credentials = session.get_credentials() if signature == "v4" else None
    if signature == "v4" and credentials is None:
        raise exceptions.NoCredentialsError
    config = Config(
        signature_version=signature,
        retries={"total_max_attempts": 1},  # max_attempts=1 would make two
        connect_timeout=options.request_timeout,
        read_timeout=SLOW_REPLY_FACTOR * options.request_timeout,  # the client keeps the time
        proxies={} if is_on_this_machine(endpoint) else None,
        max_pool_connections=options.max_in_flight,
    )
    region = session.region_name or "us-west-2"
    client = session.client("bedrock-runtime", region, endpoint_url=options.base_url, config=config)
    return client, credentials
