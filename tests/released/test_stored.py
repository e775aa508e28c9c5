"""What users stored with the release opens whole. Keys and columns may be added, and no more."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from coins_agents import load_classic_policy, load_policy, play
from coins_agents.llm import tally
from coins_benchmarks import tournament_replay
from coins_env import CoinsError, classic, read_replay, verify_replay
from coins_training import load_run
from tests.agents.model_server import ModelServer
from tests.released import scenes

# What a new game costs may fall, since games may share a reply. Latency is never the same twice.
COST = re.compile(r"requests|tokens|latency")
# The release was too sure of what a few seeds show. Its means stand; its doubts were corrected.
CORRECTED = "^(format|low|high|resolved|survival_odds)$"


def differences(then, now, where="", ignore=None):
    """Every place where `now` lacks or contradicts something in `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        keys = [key for key in then if not (ignore and ignore.search(key))]
        pairs = [(key, then[key], now.get(key, "(missing)")) for key in keys]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = zip(range(len(then)), then, now, strict=True)
    else:
        same = now == (pytest.approx(then, abs=1e-9) if isinstance(then, float) else then)
        return [] if same else [f"{where} was {then!r} and is {now!r}"]
    return [d for key, old, new in pairs for d in differences(old, new, f"{where}/{key}", ignore)]


def check_games(games):
    for key, then in games.items():
        first, second, seed = (part.removeprefix("'") for part in key.split(" | "))
        replay = tournament_replay("out", first, second, int(seed))
        assert not differences(then, scenes.game(replay), key)


def check_weights(then, now):
    assert then.keys() == now.keys()
    for name in then:  # processors round differently; one round moves a weight by about 0.001
        np.testing.assert_allclose(now[name], then[name], atol=1e-4)


def succeed(outcome):
    assert not outcome.code, outcome.err
    return outcome


def answer(request):
    return scenes.model(request.system, request.user)


def test_weights_play_the_same_games(unpack):
    assert scenes.games_of(f"learned:{scenes.DATA / 'weights.npz'}") == unpack("game")["games"]


def test_a_replay_verifies_and_is_drawn(unpack, coins):
    unpack("game")
    replay = read_replay("replay.json")
    verify_replay(replay)
    assert not differences(scenes.read_json("replay.json"), replay)
    assert str(replay["ticksPlayed"]) in succeed(coins("verify", "replay.json")).out
    succeed(coins("watch", "replay.json"))
    assert Path("replay.html").stat().st_size > 10_000


def test_a_transcripts_replies_give_its_replay_and_the_same_lines_are_added(unpack):
    unpack("game")
    before = Path("transcript.jsonl").read_text(encoding="utf-8")
    then, stored = [json.loads(line) for line in before.splitlines()], read_replay("replay.json")
    assert tally(stored, seat=0).requests == len(then) > stored["beats"]
    replies = iter(line["reply"] for line in then)
    policy = load_policy(
        "llm:neighbour", model=lambda system, user: next(replies), transcript="transcript.jsonl"
    )
    assert not differences(stored, play(policy, "greedy", seed=7), ignore=re.compile("Ms|Tokens"))
    after = Path("transcript.jsonl").read_text(encoding="utf-8")
    assert after.startswith(before)
    now = [json.loads(line) for line in after.removeprefix(before).splitlines()]
    assert not differences(then, now, ignore=re.compile("Ms|Tokens|system|user|problem"))
    situations = [[scenes.situation(line["user"]) for line in lines] for lines in (then, now)]
    assert situations[0] == situations[1]


@pytest.mark.parametrize("file", ["policy.npz", "model.zip"])
def test_a_finished_runs_files_play_the_same_games(unpack, file):
    games = unpack("finished-run")["games"]
    assert scenes.games_of(f"learned:out/{file}") == games


@pytest.mark.parametrize(
    "flags", [("--out", "out", "--resume"), ("--out", "again", "--recipe", "out/recipe.toml")]
)
def test_a_finished_run_is_resumed_or_repeated_to_the_same_end(unpack, coins, flags):
    unpack("finished-run")
    results, weights = scenes.read_json("out/results.json"), scenes.layers("out/policy.npz")
    succeed(coins("train", *flags))
    check_weights(weights, scenes.layers(f"{flags[1]}/policy.npz"))
    now = scenes.read_json(f"{flags[1]}/results.json")
    assert not differences(results, now, ignore=re.compile(CORRECTED))


@pytest.mark.parametrize(
    "name",
    [
        "killed-ppo",
        "killed-dqn",
        "0.2.0/killed-ppo",
        "0.2.0/killed-native",
        "0.3.0/killed-pair",
        "0.3.0/killed-classic",
    ],
)
def test_a_killed_run_ends_as_the_unbroken_one_did(unpack, coins, name):
    expected = unpack(name)
    from released_players import SEEN

    SEEN.clear()
    succeed(coins("train", "--out", "out", "--resume"))
    # Starting over would give the same weights too, but would show the opponent more beats.
    assert sorted(SEEN) == expected["seen"]
    check_weights(scenes.layers("unbroken.npz"), scenes.layers("out/policy.npz"))
    now = scenes.read_json("out/results.json")
    assert not differences(expected["results"], now, ignore=re.compile(CORRECTED))


def test_the_weights_of_a_gru_and_of_a_users_module_play_the_same_games(unpack):
    expected = unpack("0.3.0/killed-pair")
    Path("unbroken.npz").replace("out/policy.npz")
    Path("unbroken-partner.npz").replace("out/partner.npz")
    Path("out/results.json").write_text(json.dumps(expected["results"]))
    pair = load_run("out")
    assert [scenes.games_of(pair.policy), scenes.games_of(pair.partner)] == expected["games"]


def test_classic_weights_play_as_they_were_evaluated(unpack):
    results = unpack("0.3.0/killed-classic")["results"]
    policy = load_classic_policy("sampled:unbroken.npz")
    seeds = int(results["first_seed"]) + np.arange(results["seeds"])
    score = classic.play_many(policy, policy, seeds).reward_per_step.mean()
    assert score == pytest.approx(results["results"]["self-sampled"]["score"])


def test_a_finished_tournament_gives_its_replays_as_it_is(unpack):
    check_games(unpack("tournament")["games"])


@pytest.mark.parametrize(
    ("name", "figures"), [("tournament", "summary.json"), ("profile", "profile.json")]
)
def test_a_finished_study_gives_its_figures_again_and_asks_nothing(unpack, name, figures):
    games = unpack(name).get("games", {})
    rows, then, asked = scenes.rows("out"), scenes.read_json(f"out/{figures}"), []
    returned = getattr(scenes, name)(lambda system, user: asked.append(user))
    assert not asked
    assert scenes.rows("out").keys() == rows.keys()
    assert not differences(rows, scenes.rows("out"))
    for now in (returned, scenes.read_json(f"out/{figures}")):
        assert not differences(then, now, ignore=re.compile(CORRECTED))
    check_games(games)


def test_a_changed_prompt_is_not_mixed_with_the_stored_games(unpack):
    games = unpack("tournament")["games"]
    with pytest.raises(CoinsError, match="fair"):
        scenes.tournament(scenes.model, strategy="Steal.")
    check_games(games)


def test_a_half_paid_tournament_is_finished_and_nothing_is_bought_twice(unpack, coins):
    expected, paid = unpack("half-paid"), scenes.rows("out")
    sources = {o["source"] for key in paid for o in expected["games"][key]["orders"]}
    assert sources >= {"llm", "retry", "fallback"}
    with ModelServer(answer) as server:
        succeed(coins(*scenes.HALF_PAID, *server.flags()))
        asked = Counter(scenes.situation(request.user) for request in server.requests)
        assert asked and not asked - Counter(expected["requests"])
        succeed(coins(*scenes.HALF_PAID, *server.flags()))
        assert len(server.requests) == asked.total()
    rows, summary = scenes.rows("out"), scenes.read_json("out/summary.json")
    assert rows.keys() == expected["rows"].keys()
    assert not differences(paid, rows, ignore=re.compile("flagged"))
    assert not differences(expected["rows"], rows, ignore=COST)
    assert not differences(
        expected["summary"], summary, ignore=re.compile(f"{CORRECTED}|{COST.pattern}")
    )
    check_games(expected["games"])
