"""Framings: those that ship, a user's own, and faulty ones."""

import hashlib
import json
import pickle
import re
from itertools import cycle
from pathlib import Path

import pytest

from coins_agents import load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, TextEnv, tally
from coins_agents.llm.text.framing import SHIPPED, read_framing
from coins_env import CoinsError, Config, Intent, verify_replay
from coins_env.intents import INTENT_NAMES
from coins_env.observations.json_observation import SAY_LIMIT
from coins_env.policy import NOTES_LIMIT
from coins_env.replays.game import Game
from tests.agents.model_server import ModelServer
from tests.agents.prompting import beats, orders_of

ORCHARD = Path(__file__).with_name("data") / "framing-v1.toml"


def prompts_in_many_games(names=INTENT_NAMES, strategy="Use {take_any} <b>é</b> `hold`.", **how):
    asked = []
    replies = [json.dumps({"intent": name, "notes": f'"é\n<{name}>'}) for name in names]
    replies = cycle([*replies, "", replies[1], "Hm.", "{", '{"intent": 1}', replies[2]])
    policy = PromptPolicy(
        strategy, ModelOptions(**how), function=lambda *texts: asked.append(texts) or next(replies)
    )
    play(policy, "greedy", seed=1)
    play("random", policy, seed=2, variant="scarce", end_chance_permille=995, min_beats=5)
    play(policy, "honest", seed=3, variant="harsh", end_chance_permille=0, initial_coins=0)
    play("greedy", policy, seed=4, end_chance_permille=1000, min_beats=2, pickup_reward=7)
    play("greedy", policy, seed=5, **beats(3))
    return asked


def edited(tmp_path, old, new):
    path = tmp_path / "mine.toml"
    assert old in ORCHARD.read_text()
    path.write_text(ORCHARD.read_text().replace(old, new))
    return path


def test_standard_is_the_releases_wording_byte_for_byte():
    asked = prompts_in_many_games()
    assert sum("could not be used" in user for _, user in asked) > 10
    assert hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:16] == "ac97198c69026152"


def test_neutral_has_no_loaded_word_and_none_of_the_usual_names():
    names = read_framing("neutral").intents
    asked = prompts_in_many_games(names, "Play take_theirs, then `guard`.", framing="neutral")
    loaded = "theft|thie|stea|stol|rob|punish|retal|cooper|defect|betray|trust|fair|honest|greed"
    assert not re.search(rf"{loaded}|\bown|take|guard|hold|mine|theirs|cost", str(asked), re.I)
    assert "Play Q, then `V`." in asked[0][1]
    for text in (asked[0][0], read_framing("standard").system):
        assert f"most {SAY_LIMIT} char" in text and f"most {NOTES_LIMIT} char" in text


def test_compact_counts_for_the_model():
    env = TextEnv(opponent="greedy", strategy="Be fair.", framing="compact")
    told = [env.reset(seed=7)[0][1]["content"]]
    told += [env.step('{"intent": "mine"}')[0][1]["content"] for _ in range(11)]
    lost = env.view().theft_history[0, :, 1].tolist()
    assert told[0] == "Strategy: Be fair.\nThey never stole. You are even."
    assert (lost[:3], lost[10]) == ([2, 0, 0], 0)
    assert told[1].endswith("\nThey just stole. They owe you 2.")
    assert told[3].endswith("\nThey stole 3 beats ago. They owe you 2.")
    assert told[11].endswith(f"beats ago. They owe you {sum(lost)}. The end is near.")
    assert "near" not in told[10]


@pytest.mark.parametrize("framing", [*SHIPPED, ORCHARD])
def test_a_framing_changes_the_words_and_not_the_game(framing):
    names = read_framing(framing).intents
    answers = cycle(json.dumps({"intent": f" {name.upper()}"}) for name in names)
    replay = play(
        load_policy("llm:sheriff", model=lambda *_: next(answers), framing=framing),
        "greedy",
        seed=7,
        **beats(5),
    )
    verify_replay(replay)
    assert [order["intent"] for order in orders_of(replay)] == list(INTENT_NAMES)
    assert {order.get("framing", "standard") for order in orders_of(replay)} == {Path(framing).stem}


def test_the_schema_and_the_hint_use_the_framings_names(coins):
    with ModelServer(['{"intent": "take_any"}', '{"intent": "pick-all"}']) as server:
        flags = [*server.flags(), "--framing", ORCHARD, "--reply-schema", "intent", "--lenient"]
        one_beat = ["--set", "min_beats=1", "--set", "max_beats=1"]
        result = coins("play", "llm:sheriff", "honest", *one_beat, *flags)
    first, second = server.requests
    schema = first.body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["intent"]["enum"] == [
        "pick mine",
        "pick all",
        "raid",
        "guard",
        "nap",
    ]
    assert second.user == f"{first.user}\n\nThe reply named none of the five intents. Try nap."
    assert "1 on a second try" in result.out


def test_identity_follows_the_wording_and_not_the_file(coins, tmp_path):
    def policy(framing):
        return load_policy("llm:sheriff", model=print, identity="m", framing=framing)

    copy = tmp_path / "standard.toml"
    copy.write_text("# Mine.\n" + coins("framing", "standard").out)
    assert policy(copy).identity == policy(None).identity != policy("neutral").identity
    copy.write_text(copy.read_text().replace("steer", "drive"))
    mine = policy(copy)
    assert mine.identity != policy(None).identity
    assert (mine.facts["framing"], mine.facts["framing_file"]) == (copy.name, copy.read_text())
    copy.unlink()
    assert pickle.loads(pickle.dumps(mine)).identity == mine.identity


def test_a_file_as_windows_saves_it(coins, tmp_path):
    (tmp_path / "My.TOML").write_text(SHIPPED["neutral"].read_text(), "utf-8-sig", newline="\r\n")
    shown = coins("prompt", "sheriff", "--framing", "My.TOML").out
    assert shown == coins("prompt", "sheriff", "--framing", " Neutral").out
    assert "play Q" in shown


def test_a_framing_may_indent_json_and_be_handed_on(tmp_path):
    first = TextEnv(framing=edited(tmp_path, "Go on.", "{{ [1] | tojson(indent=2) }}"))
    messages, _ = TextEnv(framing=first.framing).reset(seed=0)
    assert "[\n  1\n]" in messages[1]["content"]


def test_a_text_in_place_of_its_file_is_refused():
    with pytest.raises(CoinsError, match="no framing file"):
        TextEnv(framing="version = 1\n" * 50)
    with pytest.raises(CoinsError, match="no strategy file"):
        load_policy("llm:" + "Be fair. " * 50, model=print)


def test_a_strategy_and_notes_are_never_a_template():
    env = TextEnv(strategy="{{ 7 * 7 }} {% raw %}")
    env.reset(seed=0)
    user = env.step('{"intent": "hold", "notes": "{{ beat }}"}')[0][1]["content"]
    assert "{{ 7 * 7 }} {% raw %}" in user and '"{{ beat }}"' in user


@pytest.mark.parametrize("name", SHIPPED)
def test_the_longest_game_fits_the_sandbox(name):
    game = Game(Config(**beats(1000), ticks_per_beat=120, pickup_reward=100), 0)
    for _ in range(999):
        game.step(Intent.TAKE_THEIRS, Intent.TAKE_THEIRS)
    assert "x" * 4000 in read_framing(name).prompt(game.view(0).to_json(), "x" * 4000).user


LOOP = "{% for a in range(9999) %}"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ beet }}", "Unknown name 'beet'. Did you mean 'beat'?"),
        ("{% if beat > 500 %}{{ seed }}{% endif %}", "Unknown name 'seed'"),
        ("{% if beat > 500 %}{{ you.scoer }}{% endif %}", "Did you mean 'score'?"),
        ("{{ them.intent }}", "has no attribute 'intent'"),
        ("{{ beatLog[-1].beat }}", "has no element -1"),
        ("{{ 1 / (20 - beat) }}", "division by zero"),
        ("{% if beat %}", "Unexpected end of template"),
        ("{{ beat | random }}", "No filter named 'random'"),
        ("{% if beat > 500 %}{{ notes | uper }}{% endif %}", "No filter named 'uper'"),
        ("{% if beat > 500 %}{{ beat is evn }}{% endif %}", "No test named 'evn'"),
        ("{{ names.items() }}", "such as .items(): write | items."),
        ("{% set sum = namespace(so_far=0) %}{{ sum.so_far }}", "Unknown name 'namespace'"),
        ("{{ notes.__class__ }}", "Unknown field '__class__'"),
        ("{{ notes['__cla' ~ 'ss__'] }}", "unsafe"),
        ("{{ notes | attr('format') }}", "unsafe"),
        ("{{ coins['clear']() }}", "unsafe"),
        ("{% include 'other.txt' %}", "may not read other files"),
        (LOOP * 3 + "{% endfor %}" * 3, "loops or writes far too much"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion"),
        ("{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) }}{% endmacro %}{{ m(50) }}", "too much"),
        ("{% set a = 'ab' %}" + "{% set a = a ~ a %}" * 60, "over 200,000 characters"),
        ("{% set a = 1 %}" + "{% set a = (a, a) %}" * 60, "over 200,000 characters"),
        (f"{{% for a in range(900) %}}{'x' * 300}{{% endfor %}}", "over 200,000 characters"),
        ("{{ 'x' * 10 ** 12 }}", "over 1000"),
        ("{{ 9 ** (9 ** 9) }}", "over 1000"),
        ("{{ notes | center(width=10 ** 12) }}", "over 1000"),
        ("{{ '%999999999999d' % 1 }}", "only for numbers"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_template_is_refused(tmp_path, template, message):
    with pytest.raises(CoinsError, match="user text of the framing mine") as refusal:
        load_policy("llm:sheriff", model=print, framing=edited(tmp_path, "Go on.", template))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "must say version = 1"),
        ("system =", "sytem =", "Did you mean 'system'?"),
        ("hint =", "# hint =", "hint: Field required"),
        ("{{ problem", "{{ problems", "hint text"),
        ("[intents]", "[intents", "not valid TOML"),
        ("hold =", "wait =", "Unknown intent 'wait'"),
        ('"nap"', '"Pick_All"', "a name of its own"),
        ('"nap"', "'a\"b'", "1 to 40 letters"),
        ("{{ strategy }}", "", "leaves out {{ strategy }}"),
    ],
)
def test_a_faulty_file_is_refused_in_one_line_before_any_request(
    coins, tmp_path, old, new, message
):
    with ModelServer() as server:
        flags = [*server.flags(), "--framing", edited(tmp_path, old, new)]
        result = coins("play", "llm:sheriff", "greedy", *flags)
    assert (result.code, server.requests, result.err.count("\n")) == (1, [], 1)
    assert message in result.err


def test_a_fault_that_no_rehearsal_meets_stops_a_local_game_but_not_a_hosted_one(tmp_path):
    options = ModelOptions(framing=edited(tmp_path, "Go on.", "{{ 1 / (maxBeats - 2) }}"))
    with pytest.raises(CoinsError, match="division by zero"):
        play(PromptPolicy("Go.", options, function=print), "honest", **beats(2))
    hosted = PromptPolicy("Go.", options, function=print, hosted=True)
    assert tally(play(hosted, "honest", **beats(2)), 0).fallbacks == 2
