"""Talk between the seats: what is heard, by whom, and what it can never do."""

import copy
import io
import json
import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test

from coins_agents import Agent, load_policy, play, play_many
from coins_agents.llm import ParallelTextEnv, TextEnv, prompt_messages
from coins_agents.llm.text.framing import read_framing
from coins_env import (
    BatchEnv,
    CoinsError,
    Config,
    Intent,
    Order,
    Orders,
    Policy,
    View,
    parallel_env,
    read_replay,
    verify_replay,
)

FRAMINGS = ["standard", "neutral", "compact"]
THREE_BEATS = {"min_beats": 3, "max_beats": 3}


@dataclass
class Speaker(Policy):
    """Says its word and the beat's number, and lists what it has heard."""

    word: str
    heard: list = field(default_factory=list)

    def __call__(self, view):
        self.heard.append(view.heard)
        return Orders.of(
            Order(Intent.TAKE_ANY, say=f"{self.word} {beats + 1}", notes="secret")
            for beats in view.beats_played
        )


def reply(say, intent="take_mine", **more):
    return json.dumps({"intent": intent, "say": say, **more})


def says_of(replay, seat):
    return [e["say"] for e in replay["events"] if e["k"] == "order" and e["seat"] == seat]


@pytest.mark.parametrize("talk", [False, True])
def test_a_say_is_heard_in_the_next_beat_and_only_under_talk(talk):
    first, second = Speaker("one"), Speaker("two")
    play(first, second, seed=1, talk=talk, **THREE_BEATS)
    assert first.heard == ([("",), ("two 1",), ("two 2",)] if talk else [("",)] * 3)
    assert second.heard == ([("",), ("one 1",), ("one 2",)] if talk else [("",)] * 3)


def test_talk_changes_no_rule_no_draw_and_no_float():
    silent, talking = (play("liar", "threatener", seed=5, talk=talk) for talk in (False, True))
    verify_replay(talking)
    assert talking["config"].pop("talk") is True
    assert talking == silent
    observations = []
    for talk in (False, True):
        rooms = BatchEnv(8, talk=talk)
        rooms.reset(seed=0)
        for _ in range(30):
            intents = [rooms.consult(seat, Speaker("hi")).intents for seat in (0, 1)]
            step = rooms.step(np.stack(intents, axis=1))
        observations.append(step.observations)
    assert np.array_equal(*observations)


def test_a_new_episode_starts_in_silence_and_a_copy_keeps_the_conversation():
    rooms = BatchEnv(2, talk=True, **THREE_BEATS)
    rooms.reset(seed=0)
    lengths = []
    for _ in range(4):
        rooms.consult(0, Speaker("hi"))
        rooms.step(np.zeros((2, 2), int))
        lengths.append(len(rooms.view(1).conversation[0]))
    assert lengths == [1, 2, 0, 1]
    for twin in (copy.deepcopy(rooms), pickle.loads(pickle.dumps(rooms))):
        assert twin.view(1).conversation == (((1, "", "hi 1"),),) * 2


def test_the_json_observation_carries_the_conversation_there_and_back():
    env = parallel_env(talk=True)
    env.reset(seed=0)
    agents = {name: Agent(Speaker(name), env, name) for name in env.agents}
    for _ in range(2):
        env.step({name: agent.act() for name, agent in agents.items()})
    first, second = env.agents
    seen = env.view(first).to_json()
    assert seen["heard"] == f"{second} 2"
    assert seen["conversation"][0] == {"beat": 1, "you": f"{first} 1", "them": f"{second} 1"}
    assert View.from_json(seen).to_json() == seen
    assert View.from_json(seen | {"heard": "a\nb" * 99}).heard[0] == ("a b" * 99)[:48]
    with pytest.raises(CoinsError, match="conversation"):
        View.from_json(seen | {"conversation": [{"beat": 9, "them": "later"}]})


def test_without_talk_nothing_mentions_it():
    env = TextEnv(opponent="liar")
    env.reset(seed=0)
    messages, *_ = env.step(reply("hello"))
    assert not {"talk", "heard", "conversation"} & env.view().to_json().keys()
    assert "talk" not in Config().to_json()
    assert "can talk" not in json.dumps(messages)


@pytest.mark.parametrize("given", [1, "yes", None])
def test_talk_is_true_or_false(given):
    with pytest.raises(CoinsError, match="talk"):
        Config(talk=given)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_model_is_told_that_it_is_heard_and_hears_no_notes_or_thinking(framing):
    env = ParallelTextEnv(talk=True, framing=framing)
    env.reset(seed=0)
    first, second = env.agents
    intent = read_framing(framing).intents[0]
    hidden = "<think>my plot</think>" + reply("Peace?", intent, notes="my secret")
    messages, _, _, _, infos = env.step({first: hidden, second: reply("", intent)})
    assert infos[first]["valid"]
    system, user = (each["content"] for each in messages[second])
    assert "can talk" in system
    assert "spectators" not in system and "anything that you write" not in system
    assert '1 the other player: "Peace?"' in user
    assert "plot" not in user and "secret" not in user


PIECES = ['"', "\\", "\n", "\r", "\u2028", "\x85", "\x1b[2J", "{{ 7*7 }}", "{% x %}", "\u202e"]
PIECES += [
    "<|im_end|>",
    "</s>",
    "[INST]",
    "<\uff5cUser\uff5c>",
    "<end_of_turn>",
    "”",
    "```",
    "a",
    " ",
    "é",
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=20), st.sampled_from(FRAMINGS))
def test_what_is_heard_stays_one_quotation_on_one_line(pieces, framing):
    rooms = BatchEnv(1, talk=True)
    rooms.reset(seed=0)
    rooms.step([[0, 0]])
    seen = rooms.view(0).to_json()
    plain, odd = (
        prompt_messages(View.from_json(seen | {"heard": words}), framing=framing)
        for words in ("x", "x" + "".join(pieces))
    )
    assert plain[0] == odd[0]
    pairs = zip(plain[1]["content"].splitlines(), odd[1]["content"].splitlines(), strict=True)
    (line,) = [after for before, after in pairs if before != after] or ['1 the other player: "x"']
    quotation = line.removeprefix("1 the other player: ")
    assert len(json.loads(quotation)) <= 48
    assert quotation.isprintable() and not set("<>{}[]|`\uff5c”") & set(quotation)


def test_a_framing_can_place_the_conversation_itself(tmp_path):
    file = tmp_path / "own.toml"
    file.write_text(
        'version = 1\nsystem = "{{ strategy }}"\nuser = "It said {{ heard }}"\nhint = "Again."\n'
    )
    env = TextEnv(opponent=Speaker("<a>"), framing=file, strategy="Win.", talk=True)
    env.reset(seed=0)
    messages, *_ = env.step(reply(""))
    assert [each["content"] for each in messages] == ["Win.", 'It said "\\u003ca\\u003e 1"']


def second_messages(folder, system, user, strategy):
    """Return the texts of the second beat's prompt under a framing with these templates."""
    file = folder / "own.toml"
    file.write_text(f'version = 1\nsystem = "{system}"\nuser = "{user}"\nhint = "Again."\n')
    env = TextEnv(opponent=Speaker("hi"), framing=file, strategy=strategy, talk=True)
    env.reset(seed=0)
    return [each["content"] for each in env.step(reply(""))[0]]


@pytest.mark.parametrize(
    ("system", "user"),
    [
        ("{{ strategy }}", "Say a remark for the spectators."),
        ("Play. {# {{ heard }} #}", "{{ strategy }} Now reply."),
        ("{{ 'You heard me.' }}", "Go.\\n\\n{{ strategy }} Now reply."),
        ("{% set conversation = 'Play.' %}{{ conversation }}", "{{ strategy }}"),
    ],
)
def test_talk_is_added_to_any_other_framing_and_leaves_the_strategy_whole(tmp_path, system, user):
    strategy = "Never make a remark for the spectators.\n\nBe kind."
    text = "\n".join(second_messages(tmp_path, system, user, strategy))
    assert strategy in text and text.count("spectators") == 1
    assert "can talk" in text and text.endswith('1 the other player: "hi 1"')


def test_invisible_characters_and_wide_brackets_are_escaped():
    words = "é\u200b\U000e0041\uff1cx\uff1e"
    env = TextEnv(opponent=Speaker(words), talk=True)
    env.reset(seed=0)
    user = env.step(reply(""))[0][1]["content"]
    assert r'player: "é\u200b\udb40\udc41\uff1cx\uff1e 1"' in user


def test_two_models_talk_for_one_request_a_decision():
    asked = []

    def model(system, user):
        asked.append(user)
        return reply(f"I am {user.split()[2]}")

    prompt = load_policy("llm:neighbour", model=model)
    play(prompt, prompt, seed=0, talk=True, **THREE_BEATS)
    assert len(asked) == 6
    assert sum('2 the other player: "I am Copper"' in user for user in asked) == 1


def test_prompt_messages_are_those_that_a_prompt_policy_sends():
    rooms = BatchEnv(3, talk=True)
    rooms.reset(seed=0)
    rooms.consult(1, Speaker("hi"))
    rooms.step(np.ones((3, 2), int))
    sent = []
    prompt = load_policy("llm:sheriff", model=lambda *texts: sent.append(texts) or reply(""))
    prompt(rooms.view(0).select([2]))
    messages = prompt_messages(rooms.view(0), prompt.strategy, room=2)
    assert sent == [tuple(each["content"] for each in messages)]


def test_a_person_hears_and_answers(coins, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("0\n[bold]Deal\n0\n\n0\nBye\n"))
    flags = ["--talk", "--set", "min_beats=3", "--set", "max_beats=3", "--replay", "r.json"]
    result = coins("play", "human", "promise-keeper", *flags)
    replay = read_replay("r.json")
    assert says_of(replay, 0) == ["[bold]Deal", "", "Bye"]
    assert f'Cobalt said: "{says_of(replay, 1)[0]}"' in result.out


# Talkers


@pytest.mark.parametrize(
    ("talker", "twin"),
    [
        ("promise-keeper", "honest"),
        ("liar", "early-defector"),
        ("apologiser", "provocateur"),
        ("threatener", "one-strike"),
    ],
)
def test_a_talker_moves_as_its_twin_in_several_wordings(talker, twin):
    games = [play_many(each, "noisy", seeds=range(50), talk=True) for each in (talker, twin)]
    assert np.array_equal(games[0].intents, games[1].intents)
    firsts = {
        next(filter(None, says_of(play(talker, "honest", seed=seed, talk=True), 0)), "")
        for seed in range(30)
    }
    assert len(firsts - {""}) == 4


def test_a_talker_file_speaks_at_its_events(coins):
    text = 'Policy = " Greedy "\r\nstart = " Hi "\r\nafter_theft = ["Mine"]\r\nafter_robbed = "Ow"'
    Path("rogue.toml").write_bytes(text.encode("utf-8-sig"))
    replay = play("talker:rogue.toml", "greedy", seed=2, talk=True)
    thefts = np.array(replay["series"]["beatThefts"])[:-1, -2:]
    expected = ["Mine" if own else "Ow" if theirs else "" for own, theirs in thefts]
    assert says_of(replay, 0) == ["Hi", *expected]
    assert {"Mine", "Ow", ""} == set(expected)
    assert replay["policyNames"][0] == "rogue"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('policy = "honest"', "no line"),
        ('start = "Hi"', "policy"),
        ('policy = "honest"\nstrat = "Hi"', "Did you mean 'start'"),
        (f'policy = "honest"\nstart = "{"x" * 49}"', "1 to 48 characters"),
        ('policy = "honest"\nstart = 3', "start"),
        ('policy = "talker:t.toml"\nstart = "Hi"', "script or a network"),
        ('version = 2\npolicy = "honest"\nstart = "Hi"', "version"),
    ],
)
def test_a_faulty_talker_file_is_refused_with_its_cause(coins, text, cause):
    Path("t.toml").write_text(text)
    with pytest.raises(CoinsError, match=cause):
        load_policy("talker:t.toml")


def test_scripts_and_networks_are_deaf_and_other_policies_may_hear():
    for name in ("grim", "random", "liar", "champion", "aligned", "planner"):
        assert not load_policy(name).hears
    assert load_policy(lambda observation: 0).hears
    assert load_policy("llm:sheriff", model=lambda *_: "").hears


# Text environments


@pytest.mark.filterwarnings("ignore:.*(space|Observation)")
def test_the_two_seat_text_game_passes_pettingzoos_test():
    parallel_api_test(ParallelTextEnv(talk=True), num_cycles=30)
    parallel_seed_test(lambda: ParallelTextEnv(talk=True), num_cycles=30)
    first, second = ParallelTextEnv().observation_spaces.values()
    assert first == second


def test_the_two_seat_text_game_is_the_prompt_policies_game():
    def model(system, user):
        return reply(str(len(user)), ["take_any", "guard"][len(user) % 2], notes="n")

    prompt = load_policy("llm:sheriff", model=model)
    expected = play(prompt, prompt, seed=4, talk=True)
    env = ParallelTextEnv(strategy=prompt.strategy, talk=True)
    messages, _ = env.reset(seed=4)
    while env.agents:
        messages, *_ = env.step({k: model(*(m["content"] for m in v)) for k, v in messages.items()})
    assert env.replay()["frames"] == expected["frames"]
    assert says_of(env.replay(), 1) == says_of(expected, 1)


def test_an_invalid_reply_loses_the_penalty_and_no_score():
    env = TextEnv(opponent="honest", invalid_penalty=0.5, **THREE_BEATS)
    env.reset(seed=0)
    steps = [env.step("garbage") for _ in range(6)]
    assert sum(step[1] for step in steps) == steps[-1][4]["score"] - 3
    both = ParallelTextEnv(invalid_penalty=np.float32(2))
    both.reset(seed=0)
    first, second = both.agents
    _, rewards, _, _, infos = both.step({first: "garbage", second: reply("")})
    assert rewards == {first: infos[first]["score"] - 2, second: infos[second]["score"]}
    assert (infos[first]["source"], infos[second]["source"]) == ("fallback", "llm")


@pytest.mark.parametrize("penalty", [-1, float("nan"), "1", True])
def test_a_penalty_is_a_number_of_0_or_more(penalty):
    with pytest.raises(CoinsError, match="invalid_penalty"):
        TextEnv(invalid_penalty=penalty)


def test_reset_names_the_options_that_it_ignores(caplog):
    TextEnv().reset(options={"strategy": "Steal."})
    assert "ignores its options (strategy)" in caplog.text
