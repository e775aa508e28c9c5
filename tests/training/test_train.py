import json
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from coins_agents import load_policy, play_many
from coins_agents.learned.weights import shipped_file
from coins_env import CoinsError, Config
from coins_env.support.files import locked
from coins_training import best_response, run
from coins_training.evaluation import FIRST_SEED, evaluate, match
from coins_training.factory import new_trainer
from coins_training.games import Coins
from coins_training.loading import LoadedRecipe
from coins_training.recipe import make_recipe, read_recipe
from coins_training.seats import CoinsSeats
from coins_training.trainer import Trainer

TINY = {"steps": 768, "envs": 8, "rollout": 8, "hidden": [8], "evaluation_seeds": 4, "stages": 3}
TINY_FILE = "".join(f"{key} = {value}\n" for key, value in TINY.items()) + "minibatch = 32\n"
OWN_KEYS = {
    "ppo": {"minibatch": 32},
    "a2c": {"algorithm": "a2c"},
    "dqn": {"algorithm": "dqn", "minibatch": 16, "memory": 200},
    "native": {"trainer": "native", "minibatch": 32},
}
NATIVE = TINY | OWN_KEYS["native"]


@pytest.fixture
def train(coins):
    Path("tiny.toml").write_text(TINY_FILE)
    return lambda *more, out="run": coins("train", "--out", out, "--recipe", "tiny.toml", *more)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def weights(folder):
    return Path(folder, "policy.npz").read_bytes()


def stop(_figures):
    raise KeyboardInterrupt


def grudge(observation):
    """Its notes are its only memory, so a checkpoint must keep them."""
    return {"intent": "take_any" if observation["notes"] else "hold", "notes": "met"}


def test_a_run_leaves_its_recipe_weights_results_and_curves(train, monkeypatch):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (drawn.append(a[0]), save(*a, **k)))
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
    assert (
        evaluate(load_policy("learned:run/model.zip"), Coins(Config("harsh")), 4)
        == summary["results"]
    )

    logged = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in logged.Scalars("score/greedy")] == [256, 512, 768]
    assert logged.Scalars("train/value_loss")
    for axes, fact in zip(drawn[0].axes, ("score", "thefts"), strict=True):
        (line,) = (line for line in axes.lines if line.get_label() == "against greedy")
        points = [[each["steps"], each["results"]["greedy"][fact]] for each in summary["curve"]]
        assert line.get_xydata().tolist() == points
    assert Path("run/curves.png").read_bytes().startswith(b"\x89PNG")

    sampled = load_policy("sampled:run/policy.npz")
    itself = play_many(sampled, sampled, seeds=seeds, variant="harsh").scores.mean()
    assert summary["results"]["self-sampled"]["score"] == itself
    assert summary["results"]["self"]["score"] != itself


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("kind", ["ppo", "native"])
def test_the_seed_decides_the_weights(tmp_path, kind):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        run.train(make_recipe(TINY | OWN_KEYS[kind] | {"seed": seed, "steps": 128}), tmp_path / out)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("algorithm", OWN_KEYS)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, algorithm):
    opponents = ["self", "league", "random", f"py:{__name__}:grudge"]
    keys = TINY | OWN_KEYS[algorithm] | {"opponents": opponents}
    keys["league_size"] = 1  # so that members are let go on the way
    if algorithm == "native":
        keys |= {"alignment": 0.1, "sampled": True, "bfloat16": True}
    recipe, whole, broken = make_recipe(keys), tmp_path / "whole", tmp_path / "broken"
    run.train(recipe, whole)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run.train(recipe, broken, resume=True, callback=stop)
    assert weights(broken) != weights(whole)
    stages = []
    run.train(recipe, broken, resume=True, callback=stages.append)
    assert [stage["steps"] for stage in stages] == [768]
    assert weights(broken) == weights(whole)
    assert (broken / "results.json").read_text() == (whole / "results.json").read_text()


@pytest.mark.usefixtures("no_pictures")
def test_one_line_starts_a_run_and_continues_it(train, coins):
    assert "no run to resume" in coins("train", "--out", "run", "--resume").err
    with pytest.raises(KeyboardInterrupt):
        run.train(read_recipe("tiny.toml"), Path("stopped"), callback=stop)
    shown = train("--resume").out
    assert train("--resume").out == shown
    assert train("--resume", out="stopped").code == 0
    assert weights("run") == weights("stopped")


def test_ctrl_c_says_how_to_continue_and_slow_opponents_are_announced(train, monkeypatch):
    monkeypatch.setattr(Trainer, "learn_round", stop)
    stopped = train(out="my run")
    assert "slow" not in stopped.err
    assert "expect 17 minutes" in train("--opponents", "planner,self", "--steps", 10**6).err
    assert stopped.code == 130
    assert "coins train --out 'my run' --resume" in stopped.err


@pytest.mark.usefixtures("no_pictures")
def test_the_suggested_game_has_the_runs_rules(coins):
    Path("own.toml").write_text(f'{TINY_FILE}variant = "scarce"\n[config]\ntheft_penalty = 3\n')
    result = coins("train", "--recipe", "own.toml", "--out", "own")
    assert "reciprocator --variant scarce --set theft_penalty=3" in result.out


def test_another_run_is_never_overwritten(train):
    train()
    before = contents("run")
    assert "holds another run" in train().err
    assert "has seed = 0, not 9" in train("--resume", "--seed", 9).err
    with locked(Path("run"), "training run"):
        assert "training run" in train("--resume").err
    assert contents("run") == before


@pytest.mark.usefixtures("no_pictures")
def test_resuming_never_replaces_finished_weights(train):
    shown = train().out
    for lost in (None, "checkpoint.pt"):
        if lost:
            Path("run", lost).unlink()
        before = contents("run")
        assert train("--resume").out == shown
        assert contents("run") == before
    Path("run/results.json").unlink()
    assert "move policy.npz and model.zip away" in train("--resume").err
    finished = weights("run")
    assert finished == before[Path("run/policy.npz")]
    for name in ("policy.npz", "model.zip"):
        Path("run", name).unlink()
    assert train("--resume").out == shown
    assert weights("run") == finished


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    ("key", "spec", "file"),
    [
        ("opponents", "learned:rival.npz", "rival.npz"),
        ("opponents", "sampled:rival.npz", "rival.npz"),
        ("opponents", "py:changing:rival", "changing.py"),
        ("reward", "py:changing:reward", "changing.py"),
    ],
)
def test_a_run_does_not_go_on_with_what_has_changed(tmp_path, monkeypatch, key, spec, file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "changing", raising=False)
    shutil.copy(shipped_file("diplomat"), "rival.npz")
    Path("changing.py").write_text("rival = lambda _: 'hold'\nreward = lambda mine, _: mine\n")
    recipe, original = make_recipe(NATIVE | {key: spec, "steps": 192}), Path(file).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        run.train(recipe, Path("run"), callback=stop)
    shutil.copy(shipped_file("champion"), "rival.npz")
    Path("changing.py").write_text("rival = lambda _: 'guard'\nreward = lambda mine, _: -mine\n")
    before = contents("run")
    with pytest.raises(CoinsError, match=f"{spec[-5:]} has changed"):
        run.train(recipe, Path("run"), resume=True)
    assert contents("run") == before
    Path(file).write_bytes(original)
    run.train(recipe, Path("run"), resume=True)
    assert Path("run/results.json").exists()


def test_the_games_under_way_show_whether_an_opponent_is_the_same():
    """This is all there is to go by in a version 1 checkpoint."""
    seats = CoinsSeats(16, "champion", Config())
    seats.seed(0), seats.reset()
    for _ in range(15):
        seats.start_again(seats.play_beat(np.ones(16, int)).dones)
    assert seats.would_play_as_it_did(0)
    seats.pool.policies[0] = load_policy("diplomat")
    assert not seats.would_play_as_it_did(0)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("room", [100, 5000])  # too little for TensorBoard; for the checkpoint
def test_a_full_disk_gets_one_line_and_loses_no_checkpoint(train, room):
    recipe = read_recipe("tiny.toml")
    with pytest.raises(KeyboardInterrupt):
        run.train(recipe, Path("run"), callback=stop)
    saved, limits = (
        Path("run/checkpoint.pt").read_bytes(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        stopped = train("--resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (stopped.code, stopped.err.count("\n")) == (1, 1)
    assert "Cannot write in run: File too large" in stopped.err
    assert Path("run/checkpoint.pt").read_bytes() == saved
    assert not list(Path("run").glob(".*draft*"))
    assert train("--resume").code == 0


@pytest.mark.usefixtures("no_pictures")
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
        (["--reward", "numpy.add"], "py:module:function"),
        (["--reward", "py:builtins:max"], "takes two arrays"),
        (["--workers", "2"], "give --seeds"),
        (["--workers", "2", "--resume"], "no sweep to resume"),
        (["--seeds", "3-1"], "such as 0-9"),
        (["--seeds", "0-999999999"], "up to 100 runs"),
        (["--seeds", "9999999999"], "seed"),
        (["--seeds", "0-1", "--seed", "1"], "in place of --seed"),
        (["--seeds", "0-1", "--opponents", "gredy"], "Did you mean 'greedy'"),
        (["--seeds", "0-1", "--reward", "py:builtins:max"], "takes two arrays"),
        (["--seeds", "0-1", "--recipe", "tiny.toml"], "same name"),
    ],
)
def test_bad_options_leave_no_folder(train, arguments, message):
    refused = train(*arguments)
    assert refused.code == 1
    assert message in refused.err
    assert not Path("run").exists()


@pytest.mark.parametrize("algorithm", OWN_KEYS)
def test_each_algorithm_learns_to_rob_an_honest_cog(algorithm):
    keys = OWN_KEYS[algorithm] | {"steps": 16_384, "envs": 64, "rollout": 4, "hidden": [16]}
    keys |= {"opponents": "honest"} | ({} if algorithm == "a2c" else {"minibatch": 128})
    keys |= {"memory": 9999} if "memory" in keys else {}
    trainer = new_trainer(LoadedRecipe.load(make_recipe(keys)))
    while not trainer.finished:
        trainer.learn_round()
    results = evaluate(trainer.policies()[0], Coins(Config()), 100, ["honest"])
    assert results["honest"]["score"] > 21  # honest play gets 16


def test_best_response_is_quiet_and_leaves_torch_as_it_was(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    config, honest = Config("short-fuse", coin_cap=10), load_policy("honest")
    threads, stream = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    torch.set_float32_matmul_precision("high")
    try:
        response = best_response(honest, config, steps=80_000)
        assert (torch.get_num_threads(), torch.get_float32_matmul_precision()) == (3, "high")
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision("highest")
    ours, plain = (
        match(policy, honest, Coins(config), 100)["score"] for policy in (response, honest)
    )
    assert ours > plain + 3
    assert torch.equal(torch.get_rng_state(), stream)
    assert (capfd.readouterr(), contents(".")) == (("", ""), {})
    with pytest.raises(CoinsError, match="steps"):
        best_response(response, config, steps=0)
