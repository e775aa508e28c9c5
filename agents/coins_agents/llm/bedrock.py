"""`bedrock:ID`: Amazon Bedrock through boto3."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from pydantic import AliasChoices, AliasPath, BaseModel, Field, NonNegativeInt

from coins_agents.llm.backend import (
    MOST_REPLY_BYTES,
    AttemptError,
    Completion,
    http_failure,
    without_keys,
)
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.prompt import Prompt
from coins_env import CoinsError

_CREDENTIALS = (
    "Set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
    "for an account that may call this model."
)
_DECLINED = ("guardrail_intervened", "content_filtered", "refusal")


def _either(converse: str, invoke: str) -> AliasChoices:
    return AliasChoices(*(AliasPath(*path.split(".")) for path in (converse, invoke)))


class _Block(BaseModel):
    text: str | None = None  # reasoning and tool blocks have none


class _Answer(BaseModel):
    """Of either route."""

    blocks: list[_Block] | None = Field(
        validation_alias=_either("output.message.content", "content")
    )
    stop: str | None = Field(None, validation_alias=_either("stopReason", "stop_reason"))
    read: NonNegativeInt = Field(
        0, validation_alias=_either("usage.inputTokens", "usage.input_tokens")
    )
    written: NonNegativeInt = Field(
        0, validation_alias=_either("usage.outputTokens", "usage.output_tokens")
    )


class BedrockBackend:
    def __init__(self, options: ModelOptions, headers: Mapping[str, str]) -> None:
        self._options = options
        try:
            self._client, self._credentials = _connect(options)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise CoinsError(f"Cannot use Bedrock: {error}. {_CREDENTIALS}") from None
        self.server = self._client.meta.endpoint_url

        def add_headers(params: dict[str, Any], **_: Any) -> None:
            params["headers"].update(headers)

        self._client.meta.events.register("before-call.bedrock-runtime", add_headers)

    def __call__(self, prompt: Prompt) -> Completion:
        try:
            route = self._invoke if self._options.invoke_model else self._converse
            answer = _Answer.model_validate(route(prompt))
        except exceptions.ClientError as error:
            raise self._refusal(error.response) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError) as error:
            raise TimeoutError from error
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            fix = f"Check AWS_REGION, and that {self.server} can be reached."
            raise AttemptError("error", "the connection failed", str(error), fix) from None
        except exceptions.BotoCoreError as error:  # credentials that expired, for the most part
            cause = f"boto3 raised {type(error).__name__}"
            raise AttemptError("error", cause, str(error), _CREDENTIALS) from None
        except Exception:  # botocore's parser trips in many ways over a body of the wrong shape
            raise AttemptError("error", "the server sent no Bedrock answer") from None
        text = "".join(block.text or "" for block in answer.blocks or ())
        return Completion(text, answer.read, answer.written, declined=answer.stop in _DECLINED)

    def _converse(self, prompt: Prompt) -> Any:
        return self._client.converse(
            modelId=self._options.model_name,
            system=[{"text": prompt.system}],
            messages=[{"role": "user", "content": [{"text": prompt.user}]}],
            inferenceConfig=self._sampling("maxTokens"),
        )

    def _invoke(self, prompt: Prompt) -> Any:
        """With an Anthropic Messages body: all that Coworld's sidecar serves."""
        body = {
            "anthropic_version": "bedrock-2023-05-31",
            "system": prompt.system,
            "messages": [{"role": "user", "content": prompt.user}],
            **self._sampling("max_tokens"),
        }
        response = self._client.invoke_model(
            modelId=self._options.model_name, contentType="application/json", body=json.dumps(body)
        )
        with closing(response["body"]) as stream:
            return json.loads(stream.read(MOST_REPLY_BYTES))

    def _sampling(self, length_key: str) -> dict[str, float]:
        settings = {length_key: self._options.max_tokens, "temperature": self._options.temperature}
        return {key: value for key, value in settings.items() if value is not None}

    def _refusal(self, response: dict[str, Any]) -> AttemptError:
        about, region = response["ResponseMetadata"], self._client.meta.region_name
        # A complaint about a signature quotes the request, whose keys may be from a profile.
        keys = self._credentials.get_frozen_credentials()[:3] if self._credentials else ()
        return http_failure(
            about["HTTPStatusCode"],
            about["HTTPHeaders"],
            without_keys(str(response.get("Error", {}).get("Message") or ""), *keys),
            _CREDENTIALS,
            f"Check that {self._options.model_name!r} is the ID of a model or inference profile "
            f"in {region}; AWS_REGION picks another region.",
        )


def _connect(options: ModelOptions) -> tuple[Any, Any]:
    """The client, and the credentials that it signs with unless it has a bearer token."""
    # A session of its own, since the default one is not thread-safe. boto3 ignores AWS_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    endpoint = options.base_url or os.environ.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "")
    # botocore prefers the token to keys even when it is empty, and then refuses plain http.
    bearer = os.environ.get("AWS_BEARER_TOKEN_BEDROCK") and not endpoint.startswith("http:")
    credentials = None if bearer else session.get_credentials()
    if not bearer and credentials is None:
        raise exceptions.NoCredentialsError
    config = Config(
        signature_version=None if bearer else "v4",
        retries={"total_max_attempts": 1},  # max_attempts=1 would make two
        connect_timeout=options.request_timeout,
        read_timeout=options.request_timeout,
        max_pool_connections=options.max_in_flight,
    )
    region = session.region_name or "us-west-2"
    client = session.client("bedrock-runtime", region, endpoint_url=options.base_url, config=config)
    return client, credentials
