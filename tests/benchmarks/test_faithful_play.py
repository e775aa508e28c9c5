"""What is the model's move, what is not, and how sure the model was of it."""

import errno
import fcntl
import functools
import json
import math
import socket
import time
from pathlib import Path

import pytest

from coins_agents import load_policy, play, play_many
from coins_agents.llm import ModelOptions, PromptPolicy, TextEnv, tally
from coins_benchmarks import decisions, run_tournament
from coins_env import CoinsError
from tests.agents.model_server import STALL, VALID, ModelServer, Raw, Status, envelope
from tests.agents.prompting import beats, failures_of, orders_of, play_prompt

pytestmark = pytest.mark.usefixtures("short_pauses", "coins")
GUARD, DRAFT = '{"intent": "guard"}', '{"intent": "take_any"}'
USAGE = {"prompt_tokens": 800, "completion_tokens": 20}


def raw(body, code=200):
    return Raw(json.dumps(body).encode(), code)


def chat(text=VALID, finish="stop", usage=USAGE, message=None, choice=None, **more):
    choice = {
        "message": {"content": text, **(message or {})},
        "finish_reason": finish,
        **(choice or {}),
    }
    return raw({"choices": [choice], "usage": usage, **more})


def converse(text, stop, **more):
    return raw(envelope("converse", text) | {"stopReason": stop, **more})


def first_order(script, route="chat", **options):
    with ModelServer(script) as server:
        return orders_of(play_prompt(**server.options(route) | options))[0]


def study(server, route="chat", episodes=1, limits=None, **options):
    policy = load_policy("llm:sheriff", **server.options(route) | options)
    settings = {"episodes": episodes, "adjusted": False, **beats(2), **(limits or {})}
    return run_tournament([policy], against=["grim"], out="t", **settings)


NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0}


@pytest.mark.parametrize(
    ("route", "answer"),
    [
        ("chat", chat("", None, NO_TOKENS)),
        ("chat", chat(None, "stop", NO_TOKENS)),
        ("chat", chat(" ", None, None)),
        ("chat", raw({"choices": []})),
        ("chat", chat('{"int', "aborted")),
        ("chat", chat(DRAFT, "ERROR")),
        ("converse", converse(DRAFT, "malformed_model_output")),
        ("converse", converse(None, "end_turn", usage={"inputTokens": 0, "outputTokens": 0})),
    ],
)
def test_a_services_failure_in_a_200_is_waited_out(route, answer):
    with ModelServer([answer] * 4 + [VALID]) as server:
        model = study(server, route, max_in_flight=1)["models"]["sheriff"]
    assert (model["own"], model["failures"], len(server.requests)) == (4, {}, 8)


@pytest.mark.parametrize("answer", [chat(""), chat("", "stop", None), chat("", None)])
def test_a_model_that_ran_and_said_nothing_has_replied(answer):
    assert failures_of(first_order([answer, VALID])) == ["invalid", None]


def test_a_draft_that_the_context_window_cut_off_is_not_played():
    answer = converse(f"I could answer {DRAFT}, but", "model_context_window_exceeded")
    assert first_order([answer, GUARD], "converse", lenient=True)["intent"] == "guard"


@pytest.mark.parametrize(
    ("route", "answer"),
    [
        ("chat", raw({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})),
        ("chat", raw([{"error": {"message": "Blocked: PROHIBITED_CONTENT"}}], 400)),
        ("chat", raw({"error": {"code": "content_filter"}})),
        ("chat", Status(400, "Output blocked by content filtering policy")),
        ("converse", Status(400, "This request has been blocked by our content filters.")),
    ],
)
def test_a_filters_refusal_costs_a_try_and_stops_no_study(route, answer):
    with ModelServer([answer, answer, VALID]) as server:
        model = study(server, route, max_in_flight=1)["models"]["sheriff"]
    assert (model["fallbacks"], model["failures"]) == (1, {"refused": 2})


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, "System role not supported"),
        Status(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        Status(400, "Developer instruction is not enabled for models/gemma-3"),
        Status(400, "'messages[0].role' does not support 'system' with this model."),
    ],
)
def test_a_server_with_no_system_role_gets_the_rules_in_the_user_text(refusal):
    with ModelServer(lambda r: refusal if len(r.body["messages"]) > 1 else VALID) as server:
        assert study(server, max_in_flight=1)["models"]["sheriff"]["own"] == 4
    assert len(server.requests) == 5 and server.requests[-1].user.startswith("You steer one")
    assert "rules went in the user text for 4 replies" in Path("t/report.html").read_text()


THOUGHT = f"Maybe {DRAFT}? No."


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        *(
            f"<{tag}>{THOUGHT}</{tag}>\n{GUARD}"
            for tag in ("reasoning", "Thought", "seed:think", "plan")
        ),
        f"{THOUGHT}</thinking>{GUARD}",
        f"[THINK]{THOUGHT}[/THINK]```json\n{GUARD}```",
        f"◁think▷{THOUGHT}◁/think▷{GUARD}",
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>{GUARD}",
        f"{GUARD} <reasoning>{THOUGHT}</reasoning>",
    ],
)
def test_thinking_in_any_tags_is_set_aside(reply, lenient):
    order = orders_of(play_prompt(model=lambda *_: reply, lenient=lenient))[0]
    assert (order["intent"], order["source"], order["thinking"]) == ("guard", "llm", THOUGHT)


@pytest.mark.parametrize(
    ("reply", "intent"),
    [
        (f"I could send {DRAFT}, but no.\nFinal answer: {GUARD}", "guard"),
        (f'Hm {DRAFT * 300} So: {{"answer": {GUARD}}}', "guard"),
        (f"{GUARD} and not {DRAFT}", "guard"),
        (f'Not {DRAFT} but {{"intent": "wait"}}', None),
        (f"<reasoning>So {DRAFT}", None),
    ],
)
def test_a_lenient_reading_plays_the_last_word(reply, intent):
    order = orders_of(play_prompt(model=lambda *_: reply, lenient=True))[0]
    assert (order["intent"] if order["source"] == "llm" else None) == intent


@pytest.mark.parametrize(
    ("reasoning", "finish", "lenient", "is_played"),
    [
        (f"```json\n{GUARD}\n```", "stop", False, True),
        (f"{THOUGHT} {GUARD}", "stop", True, True),
        (f"{THOUGHT} {GUARD}", "stop", False, False),
        (f"{GUARD}? No.", "stop", True, False),
        (GUARD, "length", True, False),
    ],
)
def test_an_answer_in_the_reasoning_field(reasoning, finish, lenient, is_played, caplog):
    order = first_order(chat(None, finish, message={"reasoning": reasoning}), lenient=lenient)
    assert (order["source"], order["intent"] == "guard") == (
        "llm" if is_played else "fallback",
        is_played,
    )
    assert ("reasoning field" in caplog.text) == (not is_played and finish == "stop")


def test_a_slow_reply_is_waited_for_and_not_asked_again():
    def thinks_before_stealing(request):
        time.sleep(0.4)
        return DRAFT

    with ModelServer(thinks_before_stealing) as server:
        summary = study(server, request_timeout=0.3)
    assert (len(server.requests), set(decisions("t").intent)) == (4, {"take_any"})
    assert summary["provenance"]["models"]["sheriff"]["timeouts"] == 0


@pytest.mark.parametrize("too_slow", [STALL, Status(408), Status(504)])
def test_a_reply_that_had_to_be_asked_again_is_counted_even_in_a_later_run(too_slow, caplog):
    with ModelServer([VALID, too_slow, VALID]) as server:
        with pytest.raises(CoinsError, match="gave up"):
            study(server, request_timeout=1, patience=0, max_in_flight=1)
        summary = study(server)
    assert summary["provenance"]["models"]["sheriff"]["timeouts"] == 1
    assert decisions("t").timeouts.tolist() == [0, 1, 0, 0]
    for shown in (caplog.text, Path("t/report.html").read_text()):
        assert "1 reply came only after a request had timed out" in shown


@pytest.mark.parametrize(
    ("answers", "options", "dollars"),
    [
        ([chat(usage=USAGE | {"cost": 0.05})], {"price": "1,5"}, [0.05]),
        ([chat(service_tier="priority")], {"model": "openai:gpt-5"}, [0.0024]),
        (
            [chat(service_tier="default")],
            {"model": "openai:gpt-5", "extra_body": {"service_tier": "flex"}},
            [0.0012],
        ),
        ([chat(finish="error"), chat(finish="aborted"), chat()], {"price": "10,50"}, [0.009] * 3),
    ],
    ids=["stated cost", "priority", "flex refused", "broken off"],
)
def test_a_study_counts_what_the_service_bills_and_keeps_within_its_limit(
    answers, options, dollars
):
    billed = []

    def answer(request):
        billed.append(dollars[len(billed) % len(answers)])
        return answers[(len(billed) - 1) % len(answers)]

    limit = 30 * dollars[0]
    with ModelServer(answer) as server:
        one_by_one = {"max_in_flight": 1} if len(answers) > 1 else {}
        study(
            server, episodes=20, limits={"max_cost": limit}, max_tokens=40, **options, **one_by_one
        )
        assert limit / 2 < sum(billed) <= limit + 1e-9
        summary = study(server, episodes=20, max_tokens=40, **options, **one_by_one)
    totals = summary["provenance"]["dollars"], summary["provenance"]["folder_dollars"]
    assert (*totals, decisions("t").cost.sum()) == pytest.approx([sum(billed)] * 3)


def listing(*steps):
    """A reply whose tokens are the first of each step, with the others as alternatives."""
    tokens = [
        {
            "token": next(iter(step)),
            "logprob": math.log(next(iter(step.values()))),
            "top_logprobs": [
                {"token": t, "logprob": math.log(p) if p else -9999} for t, p in step.items()
            ],
        }
        for step in steps
    ]
    return chat("".join(each["token"] for each in tokens), choice={"logprobs": {"content": tokens}})


OPEN, CLOSE = {'{"intent": "': 0.5}, {'"}': 1}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            listing(
                OPEN,
                {"take": 0.8, "guard": 0.1, "h": 0.04, "x": 0.01},
                {"_any": 0.5, "_m": 0.25, "_theirs": 0},
                CLOSE,
            ),
            {
                "take_any": 0.4,
                "take_mine": 0.2,
                "guard": 0.1,
                "hold": 0.04,
                "other": 0.01,
                "unlisted": 0.25,
            },
        ),
        (
            listing(OPEN, {"guard": 0.6, "Guard": 0.1, "take": 0.3}, CLOSE),
            {"guard": 0.7, "other": 0.3, "unlisted": 0},
        ),
        (
            listing(
                {f'<think>{DRAFT}</think>{{"intent":': 1},
                {' "hold': 0.5, ' "guard': 0.3, " null": 0.2},
                CLOSE,
            ),
            {"hold": 0.5, "guard": 0.3, "other": 0.2, "unlisted": 0},
        ),
    ],
    ids=["shared start", "unknown", "after thinking"],
)
def test_probabilities_follow_from_the_listed_tokens(answer, expected):
    with ModelServer(answer) as server:
        study(server, logprobs=True)
    assert (server.requests[0].body["logprobs"], server.requests[0].body["top_logprobs"]) == (
        True,
        20,
    )
    row = decisions("t").filter(regex="^p_").iloc[0].dropna()
    assert row.to_dict() == pytest.approx({f"p_{name}": p for name, p in expected.items()})


@pytest.mark.parametrize("logprobs", [None, {"content": "odd"}, {"content": [{"token": 5}]}])
def test_a_server_that_ignores_logprobs_is_named_once_and_nothing_is_bought_again(logprobs, caplog):
    with ModelServer(chat(choice={"logprobs": logprobs})) as server:
        study(server)
        study(server, episodes=2, logprobs=True)
        study(server, episodes=3, logprobs=True)
    assert caplog.text.count("no log-probabilities") == 1 and server.url in caplog.text
    assert len(server.requests) == 12 and decisions("t").p_hold.isna().all()


SHORTCUTS = {
    "anthropic:claude-haiku-4-5": "ANTHROPIC_API_KEY",
    "gemini:gemini-2.5-flash": "GEMINI_API_KEY",
    "openrouter:anthropic/claude-haiku-4.5": "OPENROUTER_API_KEY",
}


@pytest.mark.parametrize(("model", "variable"), SHORTCUTS.items())
def test_a_shortcut_has_its_own_key_and_price(model, variable, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-service")
    with pytest.raises(CoinsError, match=f"Set {variable}"):
        load_policy("llm:sheriff", model=model)
    monkeypatch.setenv(variable, "sk-0123456789")
    with ModelServer([VALID, Status(401, "sk-0123456789")]) as server:
        assert tally(play_prompt(model=model, base_url=server.url), 0).dollars > 0
        with pytest.raises(CoinsError, match=rf"\(\[key\]\). Set {variable}"):
            play_prompt(model=model, base_url=server.url)
    assert server.requests[0].headers["Authorization"] == "Bearer sk-0123456789"
    assert server.requests[0].body["model"] == model.partition(":")[2]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("anthropic:m", {"reply_schema": "full"}, "reply_schema"),
        ("anthropic:m", {"reasoning_effort": "low"}, "reasoning_effort"),
        ("anthropic:m", {"extra_body": {"seed": 1}}, "seed"),
        ("anthropic:m", {"temperature": 1.5}, "at most 1"),
        (
            "gemini:m",
            {"reasoning_effort": "low", "extra_body": {"google": {"thinking_config": {}}}},
            "not both",
        ),
        *(
            (f"{each}:m", {"logprobs": True}, "logprobs")
            for each in ("anthropic", "gemini", "bedrock")
        ),
    ],
)
def test_an_option_that_the_service_would_not_honour_is_refused(model, options, message):
    with pytest.raises(CoinsError, match=message):
        load_policy("llm:sheriff", model=model, **options)


def test_openrouter_is_told_to_choose_a_server_that_gives_logprobs():
    with ModelServer() as server:
        play_prompt(model="openrouter:a/b", base_url=server.url, logprobs=True)
    assert server.requests[0].body["provider"] == {"require_parameters": True}


def test_a_model_function_in_the_options_is_sent_to_its_place():
    with pytest.raises(CoinsError, match="function="):
        PromptPolicy("Be fair.", ModelOptions(model=lambda system, user: VALID))


@pytest.fixture
def dead_proxy(monkeypatch):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # ours, and not listening
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead.getsockname()[1]}")
        yield


@pytest.mark.parametrize("route", ["chat", "converse"])
def test_a_local_server_is_reached_past_a_proxy(dead_proxy, route):
    assert first_order(GUARD, route)["source"] == "llm"


def test_a_proxy_that_fails_is_named(dead_proxy):
    with pytest.raises(CoinsError, match=r"HTTP_PROXY.*add models\.invalid to NO_PROXY"):
        play_prompt(model="openai:m", base_url="http://models.invalid")  # only the proxy is dialled


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_without_file_locks_is_named(monkeypatch, number):
    def no_locks(*_):
        raise OSError(number, "no")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(CoinsError, match="has no file locks"):
        run_tournament(["honest"], out="t", episodes=1)


@pytest.mark.parametrize(
    ("strategy", "told"),
    [
        ("平时用take_mine，被偷后用TAKE_THEIRS。", "平时用J，被偷后用Q。"),  # noqa: RUF001
        ("普段はguardを選び、時々 hold する。", "普段はVを選び、時々 Z する。"),
        ("항상 take_mine을 선택하세요.", "항상 J을 선택하세요."),
        (r"__take_mine__, _take_any_ or take\_theirs", "__J__, _K_ or Q"),
        (
            "Hold on, guard it, my_take_any, take_mine_now, `hold`",
            "Hold on, guard it, my_take_any, take_mine_now, `Z`",
        ),
    ],
)
def test_a_framing_renames_intents_in_any_script(strategy, told):
    messages, _ = TextEnv(strategy=strategy, framing="neutral").reset(seed=0)
    assert f"\n{told}\n" in messages[1]["content"]


@pytest.mark.parametrize("name", ["neighbour", "sheriff", "opportunist"])
def test_a_strategy_that_gives_a_neutral_framing_away_is_warned_of(name, coins, caplog):
    for strategy, framing in (
        (f"{name}-neutral", "neutral"),
        (name, "standard"),
        (name, "compact"),
    ):
        load_policy(f"llm:{strategy}", model=print, framing=framing)
    assert not caplog.messages
    load_policy(f"llm:{name}", model=print, framing="neutral")
    coins("prompt", name, "--framing", "neutral")
    TextEnv(strategy="Never STEAL.", framing="neutral")
    assert caplog.text.count("gives the story away") == 3


def angry_after(seen, was_angry):
    return seen["beat"] > 1 and (was_angry or seen["them"]["thefts"] > 0)


class Grudger:
    angry = False

    def __call__(self, seen):
        self.angry = angry_after(seen, self.angry)
        return "take_any" if self.angry else "take_mine"


def with_a_dict(state, seen):
    state["angry"] = angry_after(seen, state.get("angry"))
    return "take_any" if state["angry"] else "take_mine"


def with_a_closure():
    angry = False

    def decide(seen):
        nonlocal angry
        angry = angry_after(seen, angry)
        return "take_any" if angry else "take_mine"

    return decide


STATE = {}
STATEFUL = {
    "object": Grudger,
    "method": lambda: Grudger().__call__,
    "closure": with_a_closure,
    "partial": lambda: functools.partial(with_a_dict, {}),
    "global": lambda: lambda seen: with_a_dict(STATE, seen),
}


@pytest.mark.parametrize("make", STATEFUL.values(), ids=STATEFUL)
def test_a_callable_that_keeps_state_is_warned_of_once_when_games_share_it(make, caplog):
    alone = load_policy(make())
    for seed in range(3):
        play(alone, "greedy", seed=seed)
    play_many(
        lambda seen: "take_any" if angry_after(seen, False) else "hold", "noisy", seeds=range(9)
    )
    assert not caplog.messages
    play_many(make(), "noisy", seeds=range(9))
    assert caplog.text.count("one game's state leaks into the others") == 1
