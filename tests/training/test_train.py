import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from coins_agents import load_policy, play_many
from coins_env import CoinsError, Config
from coins_env.support.files import locked
from coins_training import best_response, curves, run
from coins_training.evaluation import FIRST_SEED, evaluate
from coins_training.recipe import make_recipe, read_recipe
from coins_training.sb3 import learner

TINY = {"steps": 768, "envs": 8, "rollout": 8, "hidden": [8], "evaluation_seeds": 4}
TINY_FILE = "".join(f"{key} = {value}\n" for key, value in TINY.items()) + "minibatch = 32\n"
OWN_KEYS = {"ppo": {"minibatch": 32}, "a2c": {}, "dqn": {"minibatch": 16, "memory": 200}}


@pytest.fixture(autouse=True)
def few_stages(monkeypatch):
    monkeypatch.setattr(learner, "STAGES", 3)


@pytest.fixture
def no_picture(monkeypatch):
    monkeypatch.setattr(curves, "draw", lambda *_: None)


@pytest.fixture
def train(coins):
    Path("tiny.toml").write_text(TINY_FILE)
    return lambda *more, out="run": coins("train", "--out", out, "--recipe", "tiny.toml", *more)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def weights(folder):
    return Path(folder, "policy.npz").read_bytes()


def stop_after(rounds):
    def watch(learner, _curve):
        if learner.rounds == rounds:
            raise KeyboardInterrupt

    return watch


def grudge(observation):
    """Its notes are its only memory, so a checkpoint must keep them."""
    return {"intent": "take_any" if observation["notes"] else "hold", "notes": "met"}


def test_a_run_leaves_its_recipe_weights_results_and_curves(train, coins):
    done = train("--opponents", "greedy=3, self", "--seed", 5, "--variant", "harsh")
    assert done.code == 0, done.err
    kept = read_recipe("run/recipe.toml")
    assert (kept.opponents, kept.seed, kept.envs) == ({"greedy": 3, "self": 1}, 5, 8)

    policy, summary = (
        load_policy("learned:run/policy.npz"),
        json.loads(Path("run/results.json").read_text()),
    )
    greedy, seeds = load_policy("greedy"), FIRST_SEED + np.arange(4)
    first = play_many(policy, greedy, seeds=seeds, variant="harsh").scores[:, 0]
    second = play_many(greedy, policy, seeds=seeds, variant="harsh").scores[:, 1]
    assert summary["results"]["greedy"]["score"] == np.mean([first, second])
    assert f"baselines: {summary['baseline_mean']:.2f}" in done.out
    assert "100% 768 steps, score" in done.err
    assert evaluate(load_policy("learned:run/model.zip"), Config("harsh"), 4) == summary["results"]

    logged = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in logged.Scalars("score/greedy")] == [256, 512, 768]
    assert logged.Scalars("train/value_loss")
    with Image.open("run/curves.png") as picture:
        assert len(picture.getcolors(2**24)) > 100
    assert "run" in coins("play", "learned:run/policy.npz", "honest").out


@pytest.mark.usefixtures("no_picture")
def test_the_seed_decides_the_weights(train):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        train("--seed", seed, out=out)
    assert weights("a") == weights("b") != weights("c")


@pytest.mark.usefixtures("no_picture")
@pytest.mark.parametrize("algorithm", OWN_KEYS)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, algorithm):
    opponents = ["self", "league", "random", f"py:{__name__}:grudge"]
    keys = TINY | OWN_KEYS[algorithm] | {"algorithm": algorithm, "opponents": opponents}
    recipe, whole, broken = make_recipe(keys), tmp_path / "whole", tmp_path / "broken"
    run.train(recipe, whole)
    for resume, rounds in ((False, 2), (True, 5), (True, 9)):
        with pytest.raises(KeyboardInterrupt):
            run.train(recipe, broken, resume=resume, watch=stop_after(rounds))
    assert weights(broken) != weights(whole)
    seen = []
    run.train(recipe, broken, resume=True, watch=lambda learner, _: seen.append(learner.rounds))
    assert seen == [9, 10, 11, 12]
    assert weights(broken) == weights(whole)
    assert (broken / "results.json").read_text() == (whole / "results.json").read_text()


@pytest.mark.usefixtures("no_picture")
def test_resuming_after_a_kill(train, coins):
    code = "from coins_env.cli import main; main()"
    arguments = ["train", "--out", "killed", "--recipe", "tiny.toml", "--steps", "3840"]
    with subprocess.Popen([sys.executable, "-c", code, *arguments]) as process:
        while process.poll() is None and not Path("killed/checkpoint.pt").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert coins("train", "--out", "killed", "--resume").code == 0
    train("--steps", 3840)
    assert weights("killed") == weights("run")


def test_ctrl_c_says_how_to_continue(train, monkeypatch):
    monkeypatch.setattr(
        learner.Learner, "learn_round", lambda _: signal.default_int_handler(2, None)
    )
    stopped = train(out="my run")
    assert stopped.code == 130
    assert "coins train --out 'my run' --resume" in stopped.err


@pytest.mark.usefixtures("no_picture")
def test_another_run_is_never_overwritten(train):
    train()
    before = contents("run")
    assert "holds another run" in train().err
    assert "has seed = 0, not 9" in train("--resume", "--seed", 9).err
    with locked(Path("run"), "training run"):
        assert "training run" in train("--resume").err
    assert contents("run") == before
    assert train("--resume").code == 0
    assert weights("run") == before[Path("run/policy.npz")]


@pytest.mark.usefixtures("no_picture")
def test_a_checkpoint_that_does_not_fit_is_refused(train, coins):
    train()
    kept, saved = Path("run/recipe.toml"), Path("run/checkpoint.pt")
    kept.write_text(kept.read_text().replace("seed = 0", "seed = 1"))
    assert "of another recipe" in coins("train", "--out", "run", "--resume").err
    saved.write_bytes(saved.read_bytes().replace(b"recent_games", b"recent_gamez"))
    before = contents("run")
    assert "is damaged" in coins("train", "--out", "run", "--resume").err
    assert contents("run") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opponents", "gredy"], "Did you mean 'greedy'"),
        (["--opponents", "greedy=lots"], "NAME=WEIGHT"),
        (["--opponents", ","], "at least one"),
        (["--steps", "0"], "steps"),
        (["--seed", "-1"], "seed"),
        (["--variant", "nice"], "Unknown variant"),
        (["--resume"], "no run to resume"),
    ],
)
def test_bad_options_leave_no_folder(train, arguments, message):
    refused = train(*arguments)
    assert refused.code == 1
    assert message in refused.err
    assert not Path("run").exists()


@pytest.mark.parametrize("algorithm", OWN_KEYS)
def test_each_algorithm_learns_to_rob_an_honest_cog(algorithm):
    keys = {"algorithm": algorithm, "steps": 16_384, "envs": 64, "rollout": 4, "hidden": [16]}
    keys |= {"opponents": "honest"} | ({} if algorithm == "a2c" else {"minibatch": 128})
    pupil = learner.Learner(make_recipe(keys))
    while not pupil.finished:
        pupil.learn_round()
    assert evaluate(pupil.policy(), Config(), 100, ["honest"])["honest"]["score"] > 21  # honest: 16


def test_best_response_is_quiet_and_leaves_torch_as_it_was(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    config, threads = Config("short-fuse", coin_cap=10), torch.get_num_threads()
    response = best_response(load_policy("honest"), config, steps=40_000)
    ours, plain = (evaluate(p, config, 100, ["honest"]) for p in (response, load_policy("honest")))
    assert ours["honest"]["score"] > plain["honest"]["score"] + 3
    assert (capfd.readouterr(), contents("."), torch.get_num_threads()) == (("", ""), {}, threads)
    with pytest.raises(CoinsError, match="steps"):
        best_response(response, config, steps=0)
