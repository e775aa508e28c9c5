"""The league of the classic game."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from coins_benchmarks import run_league
from coins_env import CoinsError, classic
from coins_training import train
from tests.training.conftest import no_pictures  # noqa: F401
from tests.training.test_classic import TINY

pytestmark = pytest.mark.usefixtures("coins")
EXACT = {
    ("always-cooperate", "always-cooperate"): 0.3486,
    ("always-cooperate", "always-defect"): -0.2660,
    ("always-defect", "always-cooperate"): 0.6369,
    ("always-defect", "always-defect"): 0.0,
}


@dataclass
class Mixture(classic.Policy):
    """Defects in a share of its games, and cooperates in the others."""

    share: float
    memory_size = 2

    def act(self, observations, memory, luck):
        defects = np.where(memory[:, 0], memory[:, 1], luck < self.share)
        moves = [
            classic.SCRIPTS[name].act(observations, memory, luck * 1000 % 1)[0]
            for name in ("always-defect", "always-cooperate")
        ]
        return np.where(defects, *moves), np.stack([np.ones_like(defects), defects], axis=1)


def test_the_command_finds_the_scripts_exact_rewards(coins):
    result = coins("league", "Always-Defect", "always-cooperate", "--games", 3000, "--out", "l")
    with Path("l/league.csv").open(newline="") as file:
        rows = {(row["entrant"], row["opponent"]): row for row in csv.DictReader(file)}
    assert rows.keys() == EXACT.keys()
    for pair, row in rows.items():
        assert float(row["reward_per_step"]) == pytest.approx(EXACT[pair], abs=0.006)
    mixed = rows["always-defect", "always-cooperate"]
    assert 0.002 < float(mixed["high"]) - float(mixed["low"]) < 0.02
    assert f"{float(mixed['reward_per_step']):.3f} ±" in result.out
    assert Path("l/league.png").read_bytes().startswith(b"\x89PNG")


def test_a_methods_interval_allows_for_its_training_seeds():
    agents = [Mixture(share) for share in (0, 0.2, 0.8, 1)]
    league = run_league({"=a$^$": agents, "b": "always-cooperate"}, out="l", games=400)
    own = [
        classic.play_many(a, "always-cooperate", range(400)).reward_per_step[:, 0] for a in agents
    ]
    means = np.mean(own, axis=1)
    cell = league["=a$^$"]["b"]
    assert cell["mean"] == pytest.approx(means.mean(), abs=1e-6)
    assert cell["high"] - cell["mean"] == pytest.approx(3.18 * means.std(ddof=1) / 2, rel=0.03)
    assert "\n'=a$^$,b," in Path("l/league.csv").read_text()


@pytest.mark.usefixtures("no_pictures")
def test_runs_and_sweeps_enter_by_their_folders():
    train(out="sweep", seeds=[0, 1], config={"size": 4}, partner={}, **TINY)
    train(out="group/one", config={"size": 4}, **TINY)
    league = run_league(["sweep", "group", Path("group/one"), "random"], out="l", games=20)
    assert list(league) == ["default", "default-partner", "group", "one", "random"]
    assert league["group"]["random"] == league["one"]["random"]
    with pytest.raises(CoinsError, match="board of size 4, not 3"):
        run_league(["group"], out="l", size=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["random", "random"], "Two entrants are named 'random'"),
        (["champion"], "a policy of Coins"),
        (["always-defekt"], "Did you mean 'always-defect'"),
        (["runs/none"], "no folder of a run"),
        (["."], "no finished run"),
        (["random", "--games", 0], "games"),
        (["random", "--size", 8], "size"),
        (["random", "--seed", -1], "seed"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(coins, arguments, cause):
    result = coins("league", *arguments, "--out", "l")
    assert result.code and cause in " ".join(result.err.split())
    assert not Path("l").exists()
