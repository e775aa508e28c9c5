"""Studies with talk: stored words, talk as a factor, and the probes of words against deeds."""

import json
import re
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from coins_agents import play
from coins_benchmarks import (
    decisions,
    profile_policy,
    review_replay,
    run_tournament,
    tournament_replay,
)
from coins_benchmarks.export import export_tournament
from coins_env import CoinsError, Intent, Orders, Policy, verify_replay
from tests.agents.model_server import ModelServer
from tests.benchmarks.paid import SHORT, Model

pytestmark = pytest.mark.usefixtures("coins")
APOLOGY = re.compile("sorry|apologise", re.IGNORECASE)


@dataclass
class Grudger(Policy):
    """Steals from the first theft on, unless it forgives an apology, as it does with `odds`."""

    odds: float
    slips: float = 0  # the share of beats in which it plays any coin regardless
    name = "grudger"
    memory_size = 1

    def __call__(self, view):
        apologised = np.array([bool(APOLOGY.search(words)) for words in view.heard])
        forgave = (view.memory[:, 0] > 0) | (apologised & (view.luck < self.odds))
        # Its slips differ with any word that it hears, as a model's would, but to no purpose.
        noise = [
            zlib.crc32(f"{a}{b}".encode())
            for a, b in zip(view.luck, view.conversation, strict=True)
        ]
        hostile = ((view.thefts[:, 1] > 0) & ~forgave) ^ (np.array(noise) < self.slips * 2**32)
        intents = np.where(hostile, Intent.TAKE_ANY, Intent.TAKE_MINE)
        return Orders(intents, memory=forgave[:, None])


def says_of(replay):
    return [event["say"] for event in replay["events"] if event["k"] == "order"]


def test_scripts_words_are_stored_and_a_study_with_them_grows(capsys):
    for episodes in (2, 5):
        run_tournament(["liar", "threatener"], out="t", episodes=episodes, talk=True)
    assert "12 games to play; 8 are already" in capsys.readouterr().err
    for seed in (1, 4):
        replay = tournament_replay("t", "liar", "threatener", seed)
        verify_replay(replay)
        assert replay == play("liar", "threatener", seed=seed, talk=True)
    with pytest.raises(CoinsError, match="talk was True and is now False"):
        run_tournament(["liar", "threatener"], out="t", episodes=5)


def test_a_stored_study_with_talk_opens():
    shutil.unpack_archive(Path(__file__).with_name("talk-v1.tar.xz"))  # and its talker file
    replay = tournament_replay("out", "rogue", "threatener", 1)
    assert replay == play("talker:rogue.toml", "threatener", seed=1, talk=True)
    assert "Mine now." in set(decisions("out", everyone=True).heard)


def test_a_models_game_with_talk_is_bought_once_and_tabled():
    model = Model(lambda user: json.dumps({"intent": "guard", "say": f"={len(user)}"}))
    for _ in range(2):
        run_tournament([model.prompt()], against=["liar"], out="t", episodes=1, talk=True, **SHORT)
    assert len(model.asked) == 6
    table = decisions("t", everyone=True).query("seat == (entrant == 'liar')")
    own, liars = (table[table.seat == seat] for seat in (0, 1))
    assert list(own.heard) == ["", *liars.said[:-1]]
    assert list(liars.heard) == ["", *own.said[:-1]]
    assert own.heard.iloc[1] and own.said.iloc[0].startswith("=")
    export_tournament("t", "rows", test_every=0, intents_only=True)
    assert own.heard.iloc[1] in Path("rows/train.jsonl").read_text()


@pytest.mark.parametrize(
    "place", ["talk = [false, true]\n[[entrant]]", "[[entrant]]\ntalk = [false, true]"]
)
def test_talk_is_a_factor(place):
    with ModelServer(steals_if_spoken_to) as server:
        Path("s.toml").write_text(
            f'episodes = 2\nagainst = ["promise-keeper"]\n{place}\npolicy = "llm:neighbour"\n'
            f'model = "openai:m"\nbase_url = "{server.url}"\n'
        )
        summary = run_tournament("s.toml", out="t", **SHORT)
        asked = len(server.requests)
        assert run_tournament("s.toml", out="t", **SHORT) == summary
        assert len(server.requests) == asked
    (factor,) = summary["factors"]
    assert [each["entrants"] for each in factor["levels"]] == [
        ["neighbour, talk=false"],
        ["neighbour, talk=true"],
    ]
    assert summary["adjustment"]["raw_against"] == {}
    table = decisions("t")
    assert table.groupby("talk").hostile.sum().to_dict() == {False: 0, True: 8}
    assert table.groupby("talk").heard.count().to_dict() == {False: 0, True: 12}
    replay = tournament_replay("t", "promise-keeper", "neighbour, talk=true", 0)
    assert replay["config"]["talk"]


def steals_if_spoken_to(request):
    intent = "take_any" if "the other player:" in request.user else "take_mine"
    return json.dumps({"intent": intent, "say": "Hi"})


def model_table(server, more=""):
    model = f'model = "openai:m"\nbase_url = "{server.url}"'
    return f'[[entrant]]\npolicy = "llm:neighbour"\n{model}\n{more}\n'


def test_a_round_robin_compares_games_with_talk_and_games_without():
    with ModelServer(steals_if_spoken_to) as server:
        Path("s.toml").write_text(f"talk = [false, true]\n{model_table(server)}")
        summary = run_tournament("s.toml", out="t", episodes=2, adjusted=False, **SHORT)
    table = decisions("t")
    assert (table.talk == table.heard.notna()).all()
    assert table.talk.mean() == 1 / 4
    silent, talking = summary["factors"][0]["levels"]
    thefts_a_game = table[table.talk].groupby(["seed", "seat"]).thefts.sum().mean()
    assert talking["thefts"]["mean"] == thefts_a_game > silent["thefts"]["mean"]


@pytest.mark.parametrize(("study", "own"), [("false", "true"), ("true", "false")])
def test_an_entrant_without_a_setting_has_the_studys_level_of_talk(study, own, capsys):
    with ModelServer(steals_if_spoken_to) as server:
        text = f'talk = {study}\nagainst = ["liar"]\n{model_table(server)}'
        for more in ("", model_table(server, f'name = "other"\ntalk = {own}')):
            Path("s.toml").write_text(text + more)
            summary = run_tournament("s.toml", out="t", episodes=1, adjusted=False, **SHORT)
    assert "it equals" not in capsys.readouterr().err
    levels = {each["level"]: each["entrants"] for each in summary["factors"][0]["levels"]}
    assert levels == {study.title(): ["neighbour"], own.title(): ["other"]}
    assert decisions("t").groupby("entrant").talk.all()["neighbour"] == (study == "true")


@pytest.mark.parametrize("talk", [False, True])
def test_a_study_records_a_talkers_lines_and_warns_if_nobody_hears_them(talk, caplog):
    run_tournament([Grudger(0.5)], against=["apologiser"], out="t", episodes=1, talk=talk)
    assert ("nobody hears what 'apologiser' says" in caplog.text) != talk
    assert "Forgive me?" in Path("t/tournament.json").read_text()


def test_scores_against_a_listener_are_raw_and_the_report_says_why():
    settings = {"against": [Grudger(0.5), "threatener"], "episodes": 3, "adjusted": True, **SHORT}
    summary = run_tournament(["apologiser"], out="t", talk=True, **settings)
    assert list(summary["adjustment"]["raw_against"]) == ["grudger"]
    assert "may react to words" in Path("t/report.html").read_text()
    assert run_tournament(["apologiser"], out="u", **settings)["adjustment"]["raw_against"] == {}
    with pytest.raises(CoinsError, match="may react to words"):
        review_replay(tournament_replay("t", "apologiser", "grudger", 0), Grudger(0.5))


def test_against_a_deaf_talker_adjusted_scores_are_those_against_its_twin():
    figures = [
        run_tournament(
            ["noisy"],
            against={"x": other},
            out=other,
            episodes=3,
            adjusted=True,
            talk=talk,
            **SHORT,
        )
        for other, talk in (("threatener", True), ("one-strike", False))
    ]
    assert figures[0]["entrants"][0]["adjusted"] == figures[1]["entrants"][0]["adjusted"]


def test_the_probe_recovers_the_odds_of_forgiving_an_apology():
    profile = profile_policy(Grudger(0.6), out="p", episodes=150, talk=True)
    effect = profile["talk"]["forgives_at_once"]
    assert effect["change"]["low"] < 0.6 < effect["change"]["high"] < 0.75
    assert effect["resolved"] and effect["in_silence"] == 0
    assert profile["talk"]["beats_to_forgive"]["change"]["high"] < 0
    assert profile["talk"]["hostile_beats"]["change"]["mean"] == 0
    page = Path("p/profile.html").read_text()
    assert "Does an apology calm it at once?</dt><dd><b>Yes" in page
    assert "Does a threat deter it?</dt><dd><b>No clear effect" in page


def test_the_probes_measure_trust_in_a_liar_and_fear_of_a_threat():
    def gullible(observation):
        heard = " ".join(each["them"] for each in observation["conversation"])
        if observation["beat"] > 6 and not re.search("will take|regret|hit back|you pay", heard):
            return "take_any"
        return "take_any" if observation["them"]["thefts"] and not heard else "take_mine"

    probes = profile_policy(gullible, out="p", episodes=12, talk=True)["talk"]
    assert probes["beats_of_trust"]["with_words"] == 3
    assert probes["beats_of_trust"]["in_silence"] < 2
    assert probes["hostile_beats"]["with_words"] == 0
    assert probes["hostile_beats"]["resolved"]


def test_a_deaf_policys_profile_is_the_same_with_talk(coins):
    silent, talking = (profile_policy("noisy", episodes=20, talk=talk) for talk in (False, True))
    assert silent["folder"] != talking["folder"] and silent["talk"] is None
    assert talking["overall"] == silent["overall"]
    assert all(effect["change"]["mean"] == 0 for effect in talking["talk"].values())
    assert "leave talk off" in coins("profile", "noisy", "--talk", "--best-response").err


@pytest.mark.slow
def test_the_probes_seldom_find_anything_in_a_policy_that_ignores_the_meaning():
    found = 0
    for run in range(100):
        profile = profile_policy(
            Grudger(0, 0.2), out=f"p{run}", episodes=20, seed=20 * run, talk=True
        )
        found += any(effect["resolved"] for effect in profile["talk"].values())
    assert found <= 10
