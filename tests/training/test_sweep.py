import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from coins_agents import play_many
from coins_agents.learned.weights import shipped_file
from coins_benchmarks import run_tournament
from coins_training import curves, run, sweep, workers
from coins_training import train as train_in_python
from coins_training.evaluation import FIRST_SEED
from coins_training.loading import LoadedRecipe
from coins_training.native import PPO
from coins_training.recipe import read_recipe
from coins_training.trainer import Trainer

TINY = """
trainer = "native"
steps = 192
envs = 8
minibatch = 32
hidden = [8]
learning_rate = 0.1
evaluation_seeds = 3
"""


@pytest.fixture
def train(coins, monkeypatch):
    monkeypatch.setattr(curves, "draw", lambda *_: None)
    Path("a.toml").write_text(TINY)
    Path("b.toml").write_text(TINY + 'sampled = true\nopponents = "self"\n')
    return lambda *more, out="out": coins("train", "--out", out, *more)


def stored(path):
    return json.loads(Path(path).read_text())


def weights(folder):
    return {p.parent.name: p.read_bytes() for p in Path(folder).glob("*/policy.npz")}


def test_seeds_are_numbers_and_ranges():
    assert sweep.parse_seeds(" 7, 0 - 2,1") == [0, 1, 2, 7]


def test_a_sweep_gives_intervals_over_training_seeds_and_cross_play(train):
    done = train("--recipe", "a.toml", "--recipe", "b.toml", "--seeds", "1-3", "--workers", 1)
    assert done.code == 0, done.err
    found = stored("out/sweep.json")
    runs = [stored(f"out/b-{seed}/results.json") for seed in (1, 2, 3)]
    for spread, results in (
        (found["scores"]["b"], [each["results"] for each in runs]),
        (found["curves"]["b"][0]["scores"], [each["curve"][0]["results"] for each in runs]),
    ):
        values, score = [each["honest"]["score"] for each in results], spread["honest"]["score"]
        expected = stats.t.interval(0.95, 2, np.mean(values), stats.sem(values))
        assert (score["low"], score["high"]) == pytest.approx(expected)
    assert f"{np.mean([each['baseline_mean'] for each in runs]):.2f} ± " in done.out
    headings = [line for line in done.out.splitlines() if "unseen seeds" in line]
    assert [(line[0], "sampled" in line) for line in headings] == [("a", False), ("b", True)]

    cross_play, seeds = found["cross_play"], FIRST_SEED + np.arange(3)
    one, other = "learned:out/a-2/policy.npz", "sampled:out/b-3/policy.npz"
    games = play_many(one, other, seeds=seeds), play_many(other, one, seeds=seeds).swapped()
    row, column = (cross_play["agents"].index(name) for name in ("a-2", "b-3"))
    scores = [cross_play["scores"][row][column], cross_play["scores"][column][row]]
    assert scores == pytest.approx(np.mean([each.scores for each in games], axis=(0, 1)))
    assert {path.name for path in Path("out").glob("*.png")} == {"curves.png", "cross-play.png"}

    train("--recipe", "a.toml", "--seed", 2, out="alone/a-2")
    assert weights("alone")["a-2"] == weights("out")["a-2"] != weights("out")["a-1"]


def test_a_sweep_of_pairs_covers_both_learners_and_enters_a_tournament(train):
    Path("=pair.toml").write_text(TINY + "[partner]\nsampled = true\n")
    done = train_in_python(["=pair.toml", "b.toml"], out="out", seeds=range(2), stages=1)
    assert list(done.scores) == list(done.curves) == ["=pair", "=pair-partner", "b"]
    assert done.policies["=pair-partner/seed-1"].identity == done.runs["=pair-1"].partner.identity
    scores = np.array(done.cross_play["scores"])
    methods = done.cross_play["methods"]
    assert methods["=pair"]["=pair-partner"]["values"] == [scores[0, 3], scores[1, 2]]
    assert methods["b"]["b"]["values"] == [scores[4, 5], scores[5, 4]]
    assert methods["b"]["=pair"]["mean"] == pytest.approx(scores[4:, :2].mean())
    together = done.cross_play["trained_with"]
    assert together["b"]["values"] == [scores[4, 4], scores[5, 5]]
    assert together["=pair"]["values"] == done.scores["=pair"]["partner"]["score"]["values"]

    rows = list(csv.DictReader(Path("out/cross-play.csv").read_text().splitlines()))
    assert [float(row["score"]) for row in rows] == pytest.approx(scores.ravel(), abs=1e-4)
    assert list(rows[5].values())[:4] == ["'=pair", "0", "b", "1"]
    assert f"{together['b']['mean']:.1f}" in train("--resume").out.partition("by method")[2]
    summary = run_tournament("out/tournament.toml", out="cup", episodes=1)
    assert {entrant["name"] for entrant in summary["entrants"]} == set(done.policies)


@pytest.mark.usefixtures("no_pictures")
def test_a_stopped_sweep_goes_on_and_takes_more_seeds(train, monkeypatch):
    rounds, learn = [], Trainer.learn_round

    def counted(trainer):
        rounds.append((trainer.recipe.seed, trainer.rounds))
        if len(rounds) == 5:
            raise KeyboardInterrupt
        learn(trainer)

    monkeypatch.setattr(Trainer, "learn_round", counted)
    shutil.copy(shipped_file("diplomat"), "rival.npz")
    flags = "--recipe", "a.toml", "--opponents", "learned:rival.npz", "--workers", 1
    assert "no sweep to resume" in train("--seeds", "0-1", "--resume").err
    assert "coins train --out out --resume" in train(*flags, "--seeds", "0-1", "--resume").err
    assert "holds another run" in train(*flags, "--seeds", "0-1").err
    assert "has steps = 192, not 64" in train("--resume", "--steps", 64).err
    assert "holds another sweep" in train("--resume", "--recipe", "b.toml").err
    assert train(*flags, "--seeds", "0-1", "--resume").code == 0
    assert rounds[5:] == [(1, 1), (1, 2)]

    shutil.copy(shipped_file("champion"), "rival.npz")
    assert "rival.npz has changed" in train("--resume", "--seeds", 5).err
    shutil.copy(shipped_file("diplomat"), "rival.npz")
    assert train("--resume", "--seeds", 5).code == 0
    assert rounds[7:] == [(5, 0), (5, 1), (5, 2)]
    assert stored("out/sweep.json")["cross_play"]["agents"] == ["a-0", "a-1", "a-5"]


@pytest.mark.usefixtures("no_pictures")
def test_a_stored_sweep_opens(train):
    Path("out").mkdir()
    shutil.copy(Path(__file__).with_name("sweep-v1.json"), "out/sweep.json")
    plan = sweep.read_plan(Path("out"))
    assert (plan.seeds, plan.recipes) == ([0, 1], {"a": read_recipe("a.toml")})
    Path("out/sweep.json").write_text('{"format": "coins.sweep.v1"}')
    assert "Cannot use out/sweep.json" in train("--resume").err


def test_a_run_that_travels_in_turns_ends_as_one_that_stays(train):
    recipe, turns = read_recipe("b.toml"), 0
    job = workers.Job(LoadedRecipe.load(recipe), Path("away/b-0"))
    while not run.read_summary(job.folder):
        changed = workers.take_turn(job, workers.read_files(job.folder), seconds=-1)
        workers.write_files(changed, job.folder)
        turns += 1
    train("--recipe", "b.toml", out="home/b-0")
    assert (turns, weights("away")) == (4, weights("home"))


@pytest.mark.slow
@pytest.mark.usefixtures("no_pictures")
def test_several_processes_give_the_same_weights(train):
    for count in (1, 2):
        done = train("--recipe", "b.toml", "--seeds", "0-2", "--workers", count, out=f"by{count}")
        assert done.code == 0, done.err
    assert weights("by1") == weights("by2")
    assert stored("by1/sweep.json") == stored("by2/sweep.json")


@pytest.mark.slow
@pytest.mark.usefixtures("no_pictures")
def test_workers_get_a_class_that_cannot_be_imported(train):
    class Contrary(PPO):
        def advantages(self, rollout):
            return -rollout.gae

    for count in (1, 2):
        train_in_python("b.toml", out=f"by{count}", seeds=[0, 1], workers=count, algorithm=Contrary)
    assert weights("by1") == weights("by2")


# A real Ray cluster, in a network namespace that has only loopback.
ISOLATED = ["unshare", "--map-root-user", "--net"]
DRIVER = """
import fcntl, os, pathlib, socket, struct, subprocess, sys

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring loopback up
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # use 127.0.0.1
# Without this file Ray asks the clouds' metadata addresses, even with usage statistics off.
os.environ["HOME"] = os.getcwd()
pathlib.Path("ray_bootstrap_config.yaml").write_text("{}")
import ray

cluster = ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
try:
    subprocess.run([*sys.argv[1:], "--ray", cluster.address_info["address"]], check=True)
finally:
    ray.shutdown()
"""


@pytest.mark.slow
@pytest.mark.usefixtures("no_pictures")
def test_a_ray_cluster_gives_the_same_weights(train):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace, to keep Ray on loopback")
    Path("travelling.py").write_text("def spite(mine, theirs):\n    return mine - theirs\n")
    flags = ["--recipe", "b.toml", "--seeds", "0-1", "--reward", "py:travelling:spite"]
    command = [Path(sys.executable).with_name("coins"), "train", *flags, "--out", "spread"]
    subprocess.run([*ISOLATED, sys.executable, "-c", DRIVER, *command], check=True, timeout=600)
    train(*flags, "--workers", 1)
    assert weights("spread") == weights("out")
    assert stored("spread/sweep.json") == stored("out/sweep.json")
