"""Writes the fixtures with whichever release is installed: python -m tests.released.make DIR

Names after DIR choose among them.
"""

import contextlib
import itertools
import json
import shutil
import sys
import tarfile
import tempfile
import zipfile
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import torch

from coins_benchmarks import tournament_replay
from coins_training import load_run
from tests.agents.model_server import ModelServer, Status
from tests.released import scenes

RECIPE = """
steps = 768
seed = 0
envs = 8
rollout = 8
hidden = [4]
evaluation_seeds = 2
learning_rate = [0.002, 0.001]
{keys}
[config]
min_beats = 4
max_beats = 7
end_chance_permille = 300
[opponents]
"py:released_players:grudge" = 2
{opponents}
"""
A2C = RECIPE.format(keys='algorithm = "a2c"\nactivation = "tanh"', opponents="greedy = 1")
PPO = RECIPE.format(
    keys='algorithm = "ppo"\nminibatch = 32\nprosocial = 0.25',
    opponents="self = 2\nleague = 3\nnoisy = 1",
)
DQN = RECIPE.format(
    keys='algorithm = "dqn"\nminibatch = 32\nmemory = 104', opponents="reciprocator = 1"
)
NATIVE = RECIPE.format(
    keys='trainer = "native"\nminibatch = 32\nalignment = 0.1', opponents="self = 2\nleague = 3"
)
PAIR = RECIPE.format(
    keys='network = "gru"\ngru_size = 3\nminibatch = 32\nalignment = 0.1\nsampled = true',
    opponents='self = 4\nleague = 2\n[partner]\nnetwork = "py:released_networks:Elman"',
)
CLASSIC = """
game = "classic"
network = "gru"
steps = 768
envs = 8
rollout = 8
minibatch = 32
hidden = [4]
gru_size = 3
alignment = 0.1
evaluation_seeds = 2
sampled = true
opponents = ["self", "league", "tit-for-tat"]
"""


def coins(*arguments):
    main = entry_points(group="console_scripts")["coins"].load()
    with mock.patch("sys.argv", ["coins", *arguments]), contextlib.suppress(SystemExit):
        main()


def finished_run():
    Path("recipe.toml").write_text(A2C)
    coins("train", "--recipe", "recipe.toml", "--out", "out")
    with zipfile.ZipFile("out/model.zip") as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    with zipfile.ZipFile("out/model.zip", "w") as saved:
        for name in sorted(members.keys() - {"system_info.txt"}):  # which describes the machine
            saved.writestr(name, members[name])
    return {"games": scenes.games_of("learned:out/policy.npz")}


def killed_run(recipe, checkpoints):
    from released_players import SEEN

    Path("recipe.toml").write_text(recipe)
    coins("train", "--recipe", "recipe.toml", "--out", "unbroken")
    save, count = torch.save, itertools.count()

    def save_or_die(*arguments):
        if next(count) == checkpoints:
            raise KeyboardInterrupt
        save(*arguments)

    with mock.patch("torch.save", save_or_die):
        coins("train", "--recipe", "recipe.toml", "--out", "out")
    shutil.copytree("out", "resumed")
    SEEN.clear()
    coins("train", "--out", "resumed", "--resume")
    results = scenes.read_json("unbroken/results.json")
    assert results == scenes.read_json("resumed/results.json")
    shutil.copy("unbroken/policy.npz", "unbroken.npz")
    expected = {"results": results, "seen": sorted(SEEN)}
    if "partner" in results:
        shutil.copy("unbroken/partner.npz", "unbroken-partner.npz")
        pair = load_run("unbroken")
        expected["games"] = [scenes.games_of(pair.policy), scenes.games_of(pair.partner)]
    shutil.rmtree("unbroken")
    shutil.rmtree("resumed")
    return expected


def stored_games(folder):
    games = {}
    for key in scenes.rows(folder):
        first, second, seed = (part.removeprefix("'") for part in key.split(" | "))
        games[key] = scenes.game(tournament_replay(folder, first, second, int(seed)))
    return games


def tournament():
    scenes.tournament(scenes.model)
    return {"games": stored_games("out")}


def half_paid():
    def answer(request):
        down = 12 <= next(count) < 23
        return Status(503) if down else scenes.model(request.system, request.user)

    count = itertools.count()
    Path("fair.txt").write_text(scenes.STRATEGY, encoding="utf-8")
    with ModelServer(answer) as server:
        coins(*scenes.HALF_PAID, *server.flags(), "--max-in-flight", "1", "--max-requests", "90")
    shutil.copytree("out", "half")
    with ModelServer(answer) as server:
        coins(*scenes.HALF_PAID, *server.flags())
    expected = {
        "requests": sorted(scenes.situation(request.user) for request in server.requests),
        "rows": scenes.rows("out"),
        "summary": scenes.read_json("out/summary.json"),
        "games": stored_games("out"),
    }
    shutil.rmtree("out")
    Path("half").rename("out")
    return expected


def profile():
    scenes.profile(scenes.model)
    return {}


def one_game():
    with ModelServer(lambda request: scenes.model(request.system, request.user)) as server:
        files = "--replay", "replay.json", "--transcript", "transcript.jsonl"
        coins("play", "llm:neighbour", "greedy", "--seed", "7", *files, *server.flags())
    return {"games": scenes.games_of(f"learned:{scenes.DATA / 'weights.npz'}")}


def anonymous(member):
    if "tfevents" in member.name:  # TensorBoard names its files after the machine
        member.name = member.name.partition("tfevents")[0] + "tfevents.0.host"
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main(target, names):
    sys.path.append(str(scenes.HERE))
    makers = {
        "finished-run": finished_run,
        "killed-ppo": lambda: killed_run(PPO, checkpoints=9),
        "killed-dqn": lambda: killed_run(DQN, checkpoints=7),
        "killed-native": lambda: killed_run(NATIVE, checkpoints=9),
        "killed-pair": lambda: killed_run(PAIR, checkpoints=9),
        "killed-classic": lambda: killed_run(CLASSIC, checkpoints=9),
        "tournament": tournament,
        "half-paid": half_paid,
        "profile": profile,
        "game": one_game,
    }
    for name in names or makers:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            Path("expected.json").write_text(json.dumps(makers[name]()))
            if name == "finished-run":
                shutil.copy("out/policy.npz", target / "weights.npz")
            with tarfile.open(target / f"{name}.tar.xz", "x:xz") as archive:
                archive.add(".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
