"""A folder written as coins.tournament.v1 must open in every later release. Never remake it."""

import shutil

from coins_agents.llm import PromptPolicy
from coins_benchmarks import run_tournament, tournament_replay
from coins_env import verify_replay
from tests.benchmarks.rows import read_rows
from tests.reference import DATA

SETTINGS = {"against": ["random"], "episodes": 1, "min_beats": 2, "max_beats": 2}


def thief(observation):
    return "take_theirs"


def field(model):
    return {"prompt": PromptPolicy("Steal.", function=model), "thief": thief, "grim": "grim"}


def test_a_v1_folder_opens_and_nothing_is_played_again(tmp_path, capsys):
    out = shutil.copytree(DATA / "tournament-v1", tmp_path / "copy")
    run_tournament(field(lambda system, user: 1 / 0), out=out, **SETTINGS)
    assert "0 games to play; 6 are already in the folder" in capsys.readouterr().err
    then = read_rows(DATA / "tournament-v1")
    assert [{key: row[key] for key in then[0]} for row in read_rows(out)] == then
    for name in ("prompt", "thief", "grim"):
        verify_replay(tournament_replay(out, name, "random", 0))
