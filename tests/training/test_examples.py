import os
import re
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
import torch

from coins_agents import play_many
from coins_env import BatchEnv, Intent

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "training" / "examples"


def last_number(text):
    return float(re.findall(r"-?\d+\.\d+", text)[-1])


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name)), capsys.readouterr().out

    return run


def in_own_environment(requirement, script, *arguments, **variables):
    """RLlib pins an older Gymnasium, so each heavy library gets an environment to itself."""
    folder = ROOT / f".venv-{script.partition('_')[0]}"
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([*install, "torch"], check=True)
    subprocess.run([*install, "--editable", ROOT, requirement], check=True)
    command, environment = [python, EXAMPLES / script, *arguments], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True)


def chances_at_the_start(model):
    """Of each intent. They are all within 0.01 of 0.2 until the model has learned something."""
    openings = torch.from_numpy(BatchEnv(100).reset(seed=0)[:, 0])
    return model.policy.get_distribution(openings).distribution.probs.mean(dim=0).tolist()


def test_sb3_on_the_native_vec_env(example):
    names, printed = example("sb3_native.py", "--steps", "20000", "--out", "mine.npz")
    assert chances_at_the_start(names["model"])[Intent.HOLD] < 0.12
    exported, live = (
        play_many(policy, "reciprocator", seeds=range(20))
        for policy in ("learned:mine.npz", names["model"])
    )
    assert np.array_equal(exported.intents, live.intents)
    assert last_number(printed) == pytest.approx(live.scores[:, 0].mean(), abs=0.051)


def test_sb3_through_supersuit(example):
    names, printed = example("sb3_supersuit.py", "--steps", "6144")
    assert chances_at_the_start(names["model"])[Intent.HOLD] < 0.16
    scores = play_many(names["model"], "honest", seeds=range(20)).scores[:, 0]
    assert last_number(printed) == pytest.approx(scores.mean(), abs=0.051)


@pytest.mark.slow
def test_tianshou():
    printed = in_own_environment("tianshou>=2.1,<3", "tianshou_ppo.py")
    before, after = map(float, re.findall(r"Mean score \w+: (\S+)", printed))
    assert after > before + 3  # it learns to rob an honest cog


@pytest.mark.slow
def test_torchrl():
    printed = in_own_environment("torchrl", "torchrl_ppo.py", "--rounds", "10")
    shares = [int(share) for share in re.findall(r"take_any: (\d+)%", printed)]
    assert len(shares) == 10
    assert shares[-1] > shares[0] + 10  # selfish self-play learns to take any coin


@pytest.mark.slow
def test_rllib_trains_both_seats_on_the_games_rewards(tmp_path):
    # Without this file Ray asks the clouds' metadata addresses, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    local = {"HOME": str(tmp_path), "RAY_ADDRESS": "local"}
    local["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this keeps it on 127.0.0.1
    printed = in_own_environment("ray[rllib]", "rllib_independent.py", "--rounds", "2", **local)
    scores = re.findall(r"Mean scores: (\S+) and (\S+)", printed)
    assert len(scores) == 2
    # Untrained, both play nearly at random. Their small leanings move points from one seat to the
    # other, so only the mean of the two stays near that of chance.
    chance = play_many("random", "random", seeds=range(2000)).scores.mean()
    assert sum(map(float, scores[0])) / 2 == pytest.approx(chance, abs=2)
