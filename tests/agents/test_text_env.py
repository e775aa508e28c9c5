"""The text game is the prompt policy's game."""

import copy
import json
import pickle
import random

import pytest

from coins_agents import play
from coins_agents.llm import ModelOptions, PromptPolicy, TextEnv
from coins_agents.llm.text.framing import read_framing
from coins_env import CoinsError, Intent, Orders, Policy, verify_replay

GUARD = '{"intent": "guard"}'


class Moody(Policy):
    name, memory_size = "moody", 1

    def __call__(self, view):
        mood = view.memory + 1 + view.thefts[:, 1:]
        return Orders(mood[:, 0].astype(int) % len(Intent), memory=mood)


def replies(framing, seed):
    rng, names = random.Random(seed), read_framing(framing).intents
    while True:
        good = json.dumps({"intent": rng.choice(names), "say": "Hi", "notes": f"{rng.random()}"})
        dressed = [f"<think>{GUARD}</think>{good}", f"```json\n{good}\n```", f"Well: {good}"]
        yield rng.choice([good, good, *dressed, "", "{", '{"intent": "take_all"}'])


def without_latency(replay):
    return json.loads(json.dumps(replay), object_hook=lambda fields: fields | {"latencyMs": 0})


@pytest.mark.parametrize("framing", ["standard", "neutral", "compact"])
@pytest.mark.parametrize(
    ("seat", "opponent", "lenient"), [(0, "diplomat", True), (1, Moody(), False)]
)
def test_the_same_replies_give_a_prompt_policys_messages_and_game(framing, seat, opponent, lenient):
    how, asked, script = {"framing": framing, "lenient": lenient}, [], replies(framing, seat)
    model = lambda *texts: asked.append(texts) or next(script)  # noqa: E731
    policy = PromptPolicy(" Be fair.\r\n", ModelOptions(**how), function=model)
    replay = play(*[policy, opponent][:: 1 - 2 * seat], seed=7, variant="long-shadow")

    env = TextEnv(opponent=opponent, strategy="Be fair.", seat=seat, variant="long-shadow", **how)
    (messages, _), sent, total, sources = env.reset(seed=7), [], 0, set()
    for reply in replies(framing, seat):
        assert [message["role"] for message in messages] == ["system", "user"]
        sent.append(tuple(message["content"] for message in messages))
        messages, reward, terminated, truncated, info = env.step(reply)
        total += reward
        sources.add(info["source"])
        if terminated or truncated:
            break
    assert sent == asked
    assert without_latency(env.replay()) == without_latency(replay)
    assert total == info["score"] == replay["results"]["scores"][seat]
    assert sources == {"llm", "retry", "fallback", None}
    verify_replay(env.replay())


def test_info_says_what_came_of_each_reply():
    env = TextEnv(opponent="greedy", min_beats=2, max_beats=2)
    assert env.reset(seed=7)[1]["beats"] == 0
    steps = [env.step(reply) for reply in ("Hm.", "", "{", GUARD)]
    told = [[info[key] for key in ("valid", "source", "intent", "beats")] for *_, info in steps]
    assert told == [
        [False, None, None, 0],
        [False, "fallback", "take_mine", 1],
        [False, None, None, 1],
        [True, "retry", "guard", 2],
    ]
    assert (steps[0][1], steps[0][4]["problem"]) == (0, "the reply did not start with {")
    assert (steps[3][2], steps[3][4]["reason"]) == (True, "beat_cap")
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(GUARD)


@pytest.mark.parametrize("clone", [copy.copy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_by_itself_even_between_two_tries(clone):
    env = TextEnv(opponent=Moody())
    env.reset(seed=3)
    env.step(GUARD), env.step("Hm.")
    twin = clone(env)
    assert [twin.step(GUARD) for _ in range(4)] == [env.step(GUARD) for _ in range(4)]


def test_new_settings_begin_with_the_next_game():
    env = TextEnv(strategy="One.")
    env.reset(seed=3)
    env.strategy, env.framing, env.seat = "Two.", "compact", 1
    assert "You are Copper" in env.step(GUARD)[0][1]["content"]
    assert env.reset()[0][1]["content"].startswith("Strategy: Two.")
    assert env.view().seat == [1]


def test_bad_input_is_named():
    for message, options in {
        "no framing file 'plain'": {"framing": "plain"},
        "strategy is empty": {"strategy": " "},
        "must be text": {"strategy": None},
        "Did you mean 'greedy'": {"opponent": "gredy"},
        "seat must be": {"seat": 2},
        "Did you mean 'coin_cap'": {"coincap": 2},
    }.items():
        with pytest.raises(CoinsError, match=message):
            TextEnv(**options)
    env = TextEnv()
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(GUARD)
    env.reset()
    with pytest.raises(CoinsError, match="the reply's text, not int"):
        env.step(3)
