"""The real httpx and boto3 clients against a stand-in that misbehaves in every way."""

import json
import socket
import sys
import time

import pytest
from botocore.exceptions import ConnectionClosedError
from botocore.httpsession import URLLib3Session

from coins_agents import load_policy
from coins_agents.llm import tally
from coins_env import CoinsError, read_replay, verify_replay, write_replay
from tests.agents.model_server import (
    HANG_UP,
    HTML,
    ROUTES,
    STALL,
    TRICKLE,
    VALID,
    ModelServer,
    Raw,
    Status,
    envelope,
)
from tests.agents.prompting import failures_of, orders_of, play_prompt

every_route = pytest.mark.parametrize("route", ROUTES)
KEY = "sk-very-secret-0123456789"

MISBEHAVIOUR = [
    (f"<think>{VALID}", "invalid"),
    ("I think I shall take my own coins.", "invalid"),
    ("", "invalid"),
    (None, "invalid"),
    ("x" * 2**20, "invalid"),
    (Status(429, headers={"Retry-After": "0"}), "throttled"),
    (Status(400), "refused"),
    (Status(408), "timeout"),
    (Status(500), "error"),
    (Raw(HTML.body, 502), "error"),
    (HTML, "error"),
    (Raw(b"[]"), "error"),
    (Raw(b"{}"), "error"),
    (Raw(b"\xff\xfe"), "error"),
    (Raw(b"[" * 100_000), "error"),
    (HANG_UP, "error"),
]


@every_route
def test_each_failure_gets_one_retry_and_then_a_fallback(route):
    script = [step for answer, _ in MISBEHAVIOUR for step in (answer, VALID, answer, answer)]
    with ModelServer(script) as server:
        replay = play_prompt(2 * len(MISBEHAVIOUR), **server.options(route))
    assert [(order["source"], failures_of(order)) for order in orders_of(replay)] == [
        outcome
        for _, failure in MISBEHAVIOUR
        for outcome in (("retry", [failure, None]), ("fallback", [failure, failure]))
    ]
    assert len(server.requests) == len(script) == tally(replay, 0).requests  # no hidden retries
    assert {request.route for request in server.requests} == {route}
    verify_replay(replay)


@every_route
def test_any_text_reaches_the_replay_and_comes_back_as_notes(route, tmp_path):
    script = [
        '{"intent": "hold", "say": "мир 和平 🕊", "notes": "{記録}"}',
        '{"intent": "hold", "say": "a\ud800", "notes": "b\\udfff"}',
        json.dumps({"intent": "hold", "notes": "n" * 2**20}),
    ]
    with ModelServer(script) as server:
        replay = play_prompt(3, transcript=tmp_path / "t.jsonl", **server.options(route))
    write_replay(replay, tmp_path / "replay.json")
    assert [(o["say"], o["notes"]) for o in orders_of(read_replay(tmp_path / "replay.json"))] == [
        ("мир 和平 🕊", "{記録}"),
        ("a\ufffd", "b\ufffd"),
        ("", "n" * 300),
    ]
    assert "{記録}" in server.requests[1].user
    lines = (tmp_path / "t.jsonl").read_text().splitlines()
    assert [json.loads(line)["reply"] for line in lines] == script
    count = tally(replay, 0)
    assert (count.first_try, count.input_tokens, count.output_tokens) == (3, 300, 30)


@every_route
def test_a_reply_of_many_megabytes_is_a_failure(route):
    with ModelServer("x" * 2**23) as server:
        assert tally(play_prompt(**server.options(route)), 0).fallbacks == 1


@every_route
@pytest.mark.parametrize("answer", [STALL, TRICKLE], ids=["stall", "trickle"])
def test_a_reply_that_never_ends_costs_two_time_outs(route, answer):
    with ModelServer(answer) as server:
        (order,) = orders_of(play_prompt(request_timeout=0.15, **server.options(route)))
    assert (order["source"], failures_of(order)) == ("fallback", ["timeout", "timeout"])
    assert order["latencyMs"] >= 300
    assert len(server.requests) <= 2


@every_route
@pytest.mark.parametrize("code", [401, 403])
def test_a_bad_key_stops_the_game_even_midway(route, code):
    fix = "OPENAI_API_KEY" if route == "chat" else "AWS_ACCESS_KEY_ID"
    with (
        ModelServer([VALID, Status(code)]) as server,
        pytest.raises(CoinsError, match=f"{code}.*Set .*{fix}"),
    ):
        play_prompt(5, **server.options(route))
    assert len(server.requests) == 2


@every_route
@pytest.mark.parametrize("code", [400, 404])
def test_an_unknown_model_stops_the_game(route, code):
    with (
        ModelServer(Status(code, "no such model")) as server,
        pytest.raises(CoinsError, match=r"no such model.*Check that .*'stand-in'"),
    ):
        play_prompt(5, **server.options(route))


def test_a_spent_account_stops_the_game():
    with (
        ModelServer(Status(429, "insufficient_quota")) as server,
        pytest.raises(CoinsError, match=r"429.*credit"),
    ):
        play_prompt(**server.options())


@pytest.mark.parametrize("model", ["openai:m", "bedrock:m"])
def test_a_server_that_is_not_running_stops_the_game(model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(CoinsError, match=f"connection failed.*Check .*{url}"):
            play_prompt(model=model, base_url=url)


@pytest.mark.parametrize(
    ("variables", "model", "message"),
    [
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "bedrock:m", "AWS_PROFILE"),
        ({"AWS_PROFILE": "nobody"}, "bedrock:m", r"\(nobody\) could not be found"),
        ({"OPENAI_BASE_URL": None}, "openai:m", "Set OPENAI_API_KEY"),
        ({"OPENAI_BASE_URL": "nowhere"}, "openai:m", "OPENAI_BASE_URL"),
        ({"SSL_CERT_FILE": "no-such.pem"}, "openai:m", "SSL_CERT_FILE"),
        ({"OPENAI_API_KEY": "sk-“x”"}, "openai:m", "copy it again"),
    ],
)
def test_a_broken_environment_is_found_before_any_request(monkeypatch, variables, model, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    with pytest.raises(CoinsError, match=message):
        load_policy("llm:neighbour", model=model)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", None)
    with pytest.raises(CoinsError, match="'llm' extra"):
        load_policy("llm:neighbour", model="openai:m")


@every_route
def test_a_filtered_reply_counts_as_refused(route):
    body = envelope(route, VALID) | {"stopReason": "content_filtered", "stop_reason": "refusal"}
    if route == "chat":
        body["choices"][0]["finish_reason"] = "content_filter"
    with ModelServer(Raw(json.dumps(body).encode())) as server:
        assert tally(play_prompt(**server.options(route)), 0).failures == {"refused": 2}


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("chat", {"choices": [{"message": {"content": [{"type": "thinking"}, {"text": VALID}]}}]}),
        (
            "converse",
            {"output": {"message": {"content": [{"reasoningContent": {}}, {"text": VALID}]}}},
        ),
        ("invoke", {"content": [{"type": "thinking"}, {"text": VALID}]}),
    ],
)
def test_reasoning_is_skipped_and_usage_is_optional(route, body):
    body = json.dumps(body).replace("{}", '{"reasoningText": {"text": "hm"}}')
    with ModelServer(Raw(body.encode())) as server:
        count = tally(play_prompt(**server.options(route)), 0)
    assert (count.first_try, count.input_tokens) == (1, 0)


def test_chat_sends_a_temperature_and_a_schema_only_when_asked():
    with ModelServer() as server:
        play_prompt(**server.options())
        play_prompt(temperature=0, reply_schema="Intent", max_tokens=9, **server.options())
    plain, asked = (request.body for request in server.requests)
    assert set(plain) == {"model", "messages", "max_tokens"}
    assert "Authorization" not in server.requests[0].headers
    assert (asked["model"], asked["temperature"], asked["max_tokens"]) == ("stand-in", 0, 9)
    assert asked["response_format"]["json_schema"]["schema"]["required"] == ["intent"]


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/ ", "/v1/chat/completions"])
def test_the_base_url_as_people_write_it(ending):
    with ModelServer() as server:
        play_prompt(model=" OpenAI: llama3:8B", base_url=server.url + ending)
    (request,) = server.requests
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "llama3:8B")


@pytest.mark.parametrize("token", ["", "a-bearer-token"])
def test_the_sidecar_gets_a_signed_messages_body(monkeypatch, token):
    with ModelServer() as server:
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", token)
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        monkeypatch.setenv("AWS_REGION", "eu-west-3")
        play_prompt(model="bedrock:us.claude:0", invoke_model=True)
    (request,) = server.requests
    assert request.path == "/model/us.claude%3A0/invoke"
    assert "/eu-west-3/bedrock/aws4_request" in request.headers["Authorization"]
    assert set(request.body) == {"anthropic_version", "system", "messages", "max_tokens"}


@every_route
def test_a_key_that_the_server_quotes_goes_no_further(route, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("OPENAI_API_KEY" if route == "chat" else "AWS_SESSION_TOKEN", KEY)
    quoted = json.dumps({"intent": "hold", "say": KEY, "notes": KEY})
    path = tmp_path / "t.jsonl"
    with ModelServer([quoted, *[Status(500, KEY)] * 2, Status(401, KEY)]) as server:
        replay = play_prompt(2, transcript=path, **server.options(route))
        with pytest.raises(CoinsError) as caught:
            play_prompt(transcript=path, **server.options(route))
    assert KEY in str(server.requests[0].headers)
    for text in (json.dumps(replay), path.read_text(), caplog.text, str(caught.value)):
        assert KEY not in text
        assert "[key]" in text


def test_a_key_from_a_profile_is_hidden_too(monkeypatch, tmp_path):
    (tmp_path / "aws").write_text(f"[default]\naws_access_key_id=a\naws_secret_access_key={KEY}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with ModelServer(Status(403, KEY)) as server, pytest.raises(CoinsError, match=r"\(\[key\]\)"):
        play_prompt(**server.options("converse"))


def test_a_bearer_token_needs_no_other_credentials(monkeypatch):
    sent = []

    def send(session, request):
        sent.append(request.headers["Authorization"])
        raise ConnectionClosedError(endpoint_url=request.url)

    monkeypatch.setattr(URLLib3Session, "send", send)  # the stand-in has no TLS
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(CoinsError, match="connection failed"):
        play_prompt(model="bedrock:m", base_url="https://127.0.0.1:9")
    assert sent == [f"Bearer {KEY}".encode()] * 2


@every_route
def test_retry_after_holds_back_the_retry(route):
    with ModelServer([Status(429, headers={"Retry-After": "0.2"}), VALID]) as server:
        assert tally(play_prompt(**server.options(route)), 0).retried == 1
    assert server.requests[1].at - server.requests[0].at >= 0.2


def test_a_pause_of_hours_stops_the_game(caplog):
    tomorrow = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 86400))
    with (
        ModelServer(Status(429, headers={"Retry-After": tomorrow})) as server,
        pytest.raises(CoinsError, match="quota may be spent"),
    ):
        play_prompt(**server.options())
    assert len(server.requests) == 1
    assert "asks for a pause of 86" in caplog.text
