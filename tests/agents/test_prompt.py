"""What a model is told, and the strategy files that go into it."""

import json

import pytest

from coins_agents import load_policy, play
from coins_agents.llm.text.strategy import SHIPPED
from coins_env import CoinsError
from tests.agents.model_server import ROUTES, VALID, ModelServer
from tests.agents.prompting import beats, orders_of, play_prompt


def prompts_of(first="llm:neighbour", second="greedy", reply=VALID, **settings):
    asked = []
    policy = load_policy(first, model=lambda *prompt: asked.append(prompt) or reply)
    play(policy, second, seed=7, **settings)
    return asked


@pytest.mark.parametrize("route", ROUTES)
def test_no_request_holds_the_other_seats_secrets_or_the_seed(route, tmp_path):
    seed, intents = 987654321987, ("guard", "take_theirs")
    for seat in (0, 1):
        (tmp_path / f"name{seat}.txt").write_text(f"plan{seat}")

    def answer(request):
        seat = request.seat
        reply = {"intent": intents[seat], "say": f"say{seat}", "notes": f"notes{seat}"}
        return json.dumps(reply) if "first answer" in request.user else "Hm."

    with ModelServer(answer) as server:
        pair = [load_policy(f"llm:{tmp_path}/name{s}.txt", **server.options(route)) for s in (0, 1)]
        replay = play(*pair, seed=seed, **beats(4))
    assert [orders_of(replay, seat)[-1]["say"] for seat in (0, 1)] == ["say0", "say1"]
    assert len(server.requests) == 16
    for request in server.requests:
        mine, theirs = request.seat, 1 - request.seat
        whole = f"{request.path} {request.headers} {request.body}"
        for secret in (f"plan{theirs}", f"notes{theirs}", f"name{theirs}", "say0", "say1", seed):
            assert str(secret) not in whole
        situation = request.user.partition("Your first answer")[0]
        assert intents[theirs] not in situation
        assert f"plan{mine}" in situation
        assert (f"notes{mine}" in situation) == ("before beat 1," not in situation)
    assert len({request.system for request in server.requests}) == 1


def test_the_rules_come_from_the_config():
    numbers = {"pickup_reward": 41, "theft_penalty": 42, "coin_cap": 43, "ticks_per_beat": 44}
    numbers |= {"coin_spawn_interval_ticks": 45, "step_cooldown_ticks": 46, "max_beats": 47}
    system, _ = prompts_of(min_beats=1, end_chance_permille=995, **numbers)[0]
    for phrase in ("you 41", "cog 42", "holds 43", "lasts 44", "Every 45", "every 46", "most 47"):
        assert phrase in system
    assert "From beat 1 on, each beat has a 99.5% chance" in system
    assert "The game ends after beat 2." in prompts_of(**beats(2))[0][0]


def test_the_user_text_gives_the_observation_from_the_seats_own_side():
    asked = []
    policy = load_policy("llm:sheriff", model=lambda _, user: asked.append(user) or VALID)
    replay = play("greedy", policy, seed=7, **beats(2))
    frame = replay["frames"][19]
    close = next(event for event in replay["events"] if event["k"] == "beatclose")
    totals = ("{1}/{0}".format(*close[key]) for key in ("pickups", "thefts", "score"))
    assert "1 take_mine took {} stole {} score {}\n".format(*totals) in asked[1]
    assert "You: at ({3},{4})".format(*frame["c"]) in asked[1]
    assert "Copper: at ({},{})".format(*frame["c"]) in asked[1]
    coins = zip(*[iter(frame["k"])] * 3, strict=True)
    mine = " ".join(f"({x},{y})" for x, y, colour in coins if colour == 1)
    assert f"Your coins: {mine or 'none'}\n" in asked[1]


def test_an_invalid_reply_earns_a_hint():
    with ModelServer(["Sure!", VALID]) as server:
        play_prompt(**server.options())
    first, second = (request.user for request in server.requests)
    assert "did not start with {" in second.removeprefix(first)


def test_coins_prompt_prints_exactly_what_a_model_gets(coins):
    reply = '{"intent": "take_mine", "notes": "Keeping the peace."}'
    system, user = prompts_of("llm:sheriff", reply=reply, variant="harsh")[3]
    shown = coins("prompt", "sheriff", "--variant", "harsh")
    assert (shown.code, shown.out) == (0, f"--- system ---\n{system}\n--- user ---\n{user}\n")
    assert "before beat 1," in coins("prompt", "llm:sheriff", "--set", "min_beats=1").out


def test_three_strategies_ship_each_with_a_neutral_wording():
    policies = [load_policy(f"LLM: {name.upper()}", model=print) for name in SHIPPED]
    names = ["neighbour", "opportunist", "sheriff"]
    assert {policy.name for policy in policies} == {*names, *(f"{n}-neutral" for n in names)}
    assert len({policy.strategy for policy in policies}) == 6


def test_a_file_as_windows_saves_it_with_braces_and_escapes(tmp_path):
    path = tmp_path / "My Plan.TXT"
    path.write_bytes("\ufeff {beat} {0} {{é}}\r\n\tthen\x1b[2J %s\r\n".encode())
    assert "follow:\n{beat} {0} {{é}}\n\tthen [2J %s\n\n" in prompts_of(f"llm:{path}")[0][1]


def test_the_limit_counts_characters_and_a_line_end_as_one(tmp_path):
    (tmp_path / "s.txt").write_bytes(("币\r\n" * 1999 + "币币\r\n").encode())
    assert len(load_policy(f"llm:{tmp_path}/s.txt", model=print).strategy) == 4000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no strategy file 's.txt'. The built-in ones are neighbour"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        ("café".encode("cp1252"), "not UTF-8"),
        ("be good".encode("utf-16"), "not UTF-8"),
        ("be good".encode("utf-16-le"), "not UTF-8"),
        pytest.param(b"x" * 4001, "4001 characters: the limit is 4000", id="long"),
        pytest.param(b"x" * 2**21, "too large", id="huge"),
    ],
)
def test_a_bad_file_is_refused_before_any_request(coins, tmp_path, content, message):
    if content:
        (tmp_path / "s.txt").write_bytes(content)
    with ModelServer() as server:
        result = coins("play", "llm:sheriff", "llm:s.txt", *server.flags())
    assert (result.code, server.requests) == (1, [])
    assert message in result.err
    assert coins("prompt", "s.txt").err == result.err


def test_a_folder_is_no_strategy(tmp_path):
    with pytest.raises(CoinsError, match="Is a directory"):
        load_policy(f"llm:{tmp_path}", model=print)
