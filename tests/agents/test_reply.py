import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coins_agents.llm.text.reply import InvalidReplyError, parse_reply
from coins_env import Intent

GUARD = '{"intent": "guard"}'


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        GUARD,
        f" \r\n\t{GUARD}\n",
        '{"intent": " GuArD "}',
        '{"mood": {"intent": "hold"}, "intent": "guard"}',
        GUARD + " and that is that }{",
        GUARD + '{"intent": "hold"}',
        '{"say": "} {", "intent": "guard"}',
        f"```json\n{GUARD}\n```",
        f"```JSON\r\n{GUARD}\r\n```",
        f"```{GUARD}```",
        f'<think>{{"intent": "hold"}}?</think>\n{GUARD}',
        f'{{"intent": "hold"}}? No.</think>\n\n```\n{GUARD}\n```',
        f'<think>a</think><think>{{"intent": "hold"}}</think>{GUARD}',
        '{"intent": "guard", "notes": "</think> <think>"}',
        '<think>a</think>{"intent": "guard", "notes": "</think>"}',
    ],
)
def test_valid_in_both_modes(text, lenient):
    assert parse_reply(text, lenient).intent == Intent.GUARD


@pytest.mark.parametrize(
    "text",
    [
        'Here:\n```json\n{"intent": "take_any"}\n```',
        '{} {"thefts": 0} {"intent": "take_any"}',
        '{"answer": {"intent": "take_any"}}',
        '<think>{"intent": "hold"}</think>So: {"intent": "take_any"}',
        'I weighed {this} and {"that}. So: {"intent": "take_any"}',
        '{"intent": "take-any"}',
        '{"intent": " Take Any "}',
    ],
)
def test_valid_only_if_lenient(text):
    assert parse_reply(text, lenient=True).intent == Intent.TAKE_ANY
    with pytest.raises(InvalidReplyError):
        parse_reply(text)


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("  ", "empty"),
        ("guard", "{|JSON"),
        ('{"intent": "guard"', "no whole JSON"),
        ("{'intent': 'guard'}", "no whole JSON"),
        ("{}", "five intents"),
        ('{"intent": "steal", "or": {"intent": "hold"}}', "five intents"),
        (f"<think>{GUARD}", "empty"),
        (f"{GUARD}</think>", "empty"),
        pytest.param("</think>" * 200_000, "empty", id="many tags"),
        ('{"intent": 3}', "five intents"),
        ('{"intent": ["guard"]}', "five intents"),
        ('{"intent": "steal"}', "five intents"),
        pytest.param('{"a":' * 200_000, "no whole JSON", id="deep"),
        pytest.param('{"intent": ' + "9" * 10_000 + "}", "no whole JSON", id="long number"),
    ],
)
def test_invalid_in_both_modes(text, cause, lenient):
    with pytest.raises(InvalidReplyError, match=cause):
        parse_reply(text, lenient)


def test_say_and_notes_are_cut_by_code_points():
    order = parse_reply(
        json.dumps({"intent": "hold", "say": " a\nb" + "🪙" * 60, "notes": "币" * 400})
    )
    assert (order.say, order.notes) == ("a b" + "🪙" * 45, "币" * 300)


def test_say_and_notes_that_are_not_strings_are_absent():
    order = parse_reply('{"intent": "hold", "say": 5, "notes": {"a": 1}}')
    assert (order.say, order.notes) == ("", "")


@given(st.text(st.characters(exclude_categories=())), st.booleans())
def test_any_say_can_be_written(say, escaped):
    order = parse_reply(json.dumps({"intent": "hold", "say": say}, ensure_ascii=escaped))
    assert len(order.say.encode().decode()) <= 48
