"""What today's services and reasoning models really send, and what their replies cost."""

import json
import threading
from concurrent.futures import CancelledError

import pytest

from coins_agents import background, load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, tally
from coins_agents.llm.options import ModelKeywords
from coins_agents.llm.providers.http import http_failure
from coins_agents.llm.spending.prices import money
from coins_env import CoinsError
from tests.agents.model_server import ROUTES, VALID, ModelServer, Raw, Status, Thought, envelope
from tests.agents.prompting import beats, failures_of, orders_of, play_prompt, view_of

every_route = pytest.mark.parametrize("route", ROUTES)
pytestmark = pytest.mark.usefixtures("short_pauses")
KEY = "sk-very-secret-0123456789"


def body(code=200, **fields):
    return Raw(json.dumps(fields).encode(), code)


def choice(text, finish, **more):
    return body(choices=[{"message": {"content": text}, "finish_reason": finish, **more}])


def failures(script, route="chat", **options):
    """Of the attempts at one decision."""
    with ModelServer([*script, VALID]) as server:
        return failures_of(orders_of(play_prompt(**server.options(route), **options))[0])


@every_route
@pytest.mark.parametrize("inline", [False, True])
def test_thinking_reaches_the_order_cut_and_the_transcript_whole(route, inline, tmp_path):
    thought = '{"intent": "take_any"}' + "?" * 3000 + " No."
    answer = f"<think>{thought}</think>{VALID}" if inline else Thought(thought)
    with ModelServer(answer) as server:
        replay = play_prompt(lenient=True, transcript=tmp_path / "t", **server.options(route))
        hosted = PromptPolicy("plan", ModelOptions(**server.options(route)), hosted=True)
        assert "thinking" not in hosted(view_of(1))[0].extra
    (order,) = orders_of(replay)
    assert (order["intent"], order["thinking"]) == ("take_mine", "…" + thought[-1999:])
    assert json.loads((tmp_path / "t").read_text())["thinking"] == thought


def test_a_cut_off_names_its_flag_and_is_tried_again_only_if_it_got_to_speak(caplog):
    assert failures([Thought("hm", None)]) == ["invalid"]
    assert "--max-tokens" in caplog.text
    assert failures([choice('{"intent": "gu', "length")]) == ["invalid", None]
    assert failures([choice(VALID + " and so", "length")]) == [None]


def test_a_draft_in_untagged_thinking_that_was_cut_off_is_not_played():
    assert failures([choice(f"Maybe {VALID}, or", "length")], lenient=True) == ["invalid", None]


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        (body(error={"code": 429, "message": "slow down"}), "throttled"),
        (body(error={"code": "server_error"}), "error"),
        (choice('{"inte', "error", error={"code": 502}), "error"),
        (choice(VALID, "error"), "error"),
        (choice('{"inte', "abort"), "error"),
        (choice("", "insufficient_system_resource"), "error"),
        (choice("", None, error="overloaded"), "error"),
        (choice("", None, error={"code": 429, "message": {"text": "slow down"}}), "throttled"),
        (Status(402, headers={"Retry-After": "0"}), "throttled"),
        (body(403, error={"metadata": {"error_type": "content_policy_violation"}}), "refused"),
        (body(400, error={"code": "content_filter"}), "refused"),
    ],
)
def test_a_chat_error_that_passes_costs_one_attempt(answer, failure):
    assert failures([answer]) == [failure, None]


@pytest.mark.parametrize(
    ("status", "code", "failure"),
    [(400, "ServiceQuotaExceededException", "throttled"), (424, "ModelErrorException", "error")],
)
def test_bedrock_errors_go_by_their_code(status, code, failure):
    assert failures([Status(status, headers={"x-amzn-ErrorType": code})], "invoke")[0] == failure


def test_the_wait_in_milliseconds_outranks_that_in_seconds():
    headers = {"retry-after-ms": "250", "retry-after": "1"}
    assert http_failure(429, headers, "", "", "").retry_after == 0.25


@pytest.mark.parametrize(
    ("route", "word", "complaint", "options"),
    [
        ("chat", '"max_tokens"', "Use 'max_completion_tokens' instead.", {}),
        ("chat", "maxLength", "maxLength is not supported", {"reply_schema": "full"}),
        ("converse", '"system"', "This model doesn't support system messages.", {}),
    ],
)
def test_a_form_that_the_server_refuses_is_given_up_for_good(route, word, complaint, options):
    def fussy(request):
        return Status(400, complaint) if word in json.dumps(request.body) else VALID

    with ModelServer(fussy) as server:
        assert tally(play_prompt(3, **options, **server.options(route)), 0).first_try == 3
    assert len(server.requests) == 4
    assert "You steer one of two cogs" in json.dumps(server.requests[-1].body)
    with ModelServer(Status(400, complaint)) as server, pytest.raises(CoinsError, match="400"):
        play_prompt(**options, **server.options(route))
    assert len(server.requests) == 3


@every_route
def test_one_game_sits_out_a_quota_that_names_no_wait(route):
    assert failures([Status(429)] * 4, route) == ["throttled"] * 4 + [None]
    with pytest.raises(CoinsError, match=r"429.*--requests-per-minute.*--patience"):
        failures([Status(429)] * 999, route)


def test_with_patience_one_game_sits_out_any_failure():
    assert failures([Status(503)] * 3, patience=60) == ["error"] * 3 + [None]


def test_a_game_that_was_left_sends_nothing_more():
    failing, left = threading.Event(), threading.Event()

    def answer(request):
        failing.set()
        left.wait()
        return Status(503)

    with ModelServer(answer) as server:
        policy, view = load_policy("llm:sheriff", patience=60, **server.options()), view_of(1)
        with background.scope():
            abandoned = background.start(lambda: policy(view))
            failing.wait()
        left.set()
        assert isinstance(abandoned.exception(30), CancelledError)
    assert len(server.requests) == 1


def test_a_hosted_seat_takes_a_spent_budget_as_final_and_logs_its_labels(caplog):
    labels = {"X-Softmax-Llm-Error-Category": "spend_limit", "X-Softmax-Llm-Call-Id": "call-1"}
    final = Status(500, headers={"x-should-retry": "false"})
    with ModelServer([final, Status(429, headers=labels), VALID]) as server:
        policy = PromptPolicy("plan", ModelOptions(**server.options(), patience=9), hosted=True)
        orders = orders_of(play(policy, "greedy", **beats(3)))
    assert [failures_of(order) for order in orders] == [["error"], ["throttled"], ["throttled"]]
    assert len(server.requests) == 2
    assert caplog.messages[1].endswith("answered 429, category spend_limit, call call-1.")


@pytest.mark.parametrize(
    ("route", "sent"),
    [
        ("chat", {"reasoning_effort": "low", "top_k": 5}),
        (
            "converse",
            {"outputConfig": {"effort": "low"}, "additionalModelRequestFields": {"top_k": 5}},
        ),
        ("invoke", {"output_config": {"effort": "low"}, "top_k": 5}),
    ],
)
def test_effort_extra_fields_and_a_key_of_its_own_are_sent(route, sent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    options = {"reasoning_effort": " Low", "extra_body": '{"top_k": 5}', "key_variable": "MY_KEY"}
    quoting = Thought(KEY, json.dumps({"intent": "hold", "say": KEY}))
    with ModelServer([quoting, Status(401, KEY)]) as server:
        with pytest.raises(CoinsError, match="Set MY_KEY"):
            load_policy("llm:sheriff", **options, **server.options(route))
        monkeypatch.setenv("MY_KEY", KEY)
        assert KEY not in json.dumps(play_prompt(**options, **server.options(route)))
        with pytest.raises(CoinsError, match=r"\(\[key\]\). Set MY_KEY"):
            play_prompt(**options, **server.options(route))
    assert sent.items() <= server.requests[0].body.items()
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_variable": KEY}, "not the key itself"),
        ({"extra_body": {"max_tokens": 10**6}}, "may not set max_tokens"),
        ({"extra_body": "{top_p: 1}"}, "JSON object"),
        ({"extra_body": "[" * 10**6}, "JSON object"),
        ({"extra_body": "[1]"}, "dictionary"),
        ({"price": "3"}, "IN,OUT"),
        ({"price": [-1, 2]}, "price"),
        ({"price": "1,nan"}, "price"),
        ({"patience": -1}, "patience"),
        ({"model": "bedrock:m", "temperature": 1.5}, "at most 1"),
    ],
)
def test_bad_new_options_are_named(options, message):
    with pytest.raises(CoinsError, match=message) as caught:
        ModelOptions.parse(options)
    assert KEY not in str(caught.value)


def test_every_option_is_a_typed_keyword():
    assert {"model", *ModelKeywords.__annotations__} == set(ModelOptions.model_fields)


USAGE = {  # 1,000 tokens in, 600 of them cached, and 200 out
    "chat": {
        "prompt_tokens": 1000,
        "completion_tokens": 200,
        "prompt_tokens_details": {"cached_tokens": 600},
        "completion_tokens_details": {"reasoning_tokens": 150},
    },
    "converse": {"inputTokens": 400, "cacheReadInputTokens": 600, "outputTokens": 200},
    "invoke": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 200},
}


def priced(route, usage=None, **options):
    with ModelServer(body(**envelope(route, VALID) | {"usage": usage or USAGE[route]})) as server:
        return tally(play_prompt(**server.options(route) | options), 0)


@every_route
def test_a_given_price_counts_cached_tokens_at_their_own_rate(route):
    count = priced(route, price="$2, $10, $0.5")
    assert (count.input_tokens, count.cached_tokens, count.priced) == (1000, 600, 1)
    assert count.dollars == pytest.approx((400 * 2 + 600 * 0.5 + 200 * 10) / 1e6)
    assert priced(route, price=[2, 10]).dollars == pytest.approx((1000 * 2 + 200 * 10) / 1e6)


def test_reasoning_that_only_the_total_holds_is_paid_for():
    count = priced("chat", USAGE["chat"] | {"completion_tokens": 50, "total_tokens": 1200})
    assert (count.output_tokens, count.reasoning_tokens) == (200, 150)


@pytest.mark.parametrize(
    ("route", "model", "rates"),
    [
        ("chat", "openai:gpt-5-mini", (0.25, 0.025, 2)),
        ("chat", "openai:anthropic/claude-haiku-4.5", (1, 0.1, 5)),
        ("converse", "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", (1.1, 0.11, 5.5)),
        ("chat", "openai:my-own", (0, 0, 0)),
    ],
)
def test_list_prices(route, model, rates):
    count = priced(route, model=model)
    assert count.dollars == pytest.approx((400 * rates[0] + 600 * rates[1] + 200 * rates[2]) / 1e6)
    assert count.priced == any(rates)


def test_small_sums_do_not_show_as_nothing():
    shown = [money(dollars) for dollars in (0, 0.00001, 0.0123, 1234.5)]
    assert shown == ["$0.00", "under $0.0001", "$0.0123", "$1,234.50"]
