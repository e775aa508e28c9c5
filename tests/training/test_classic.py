"""The one trainer on the classic game."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch

from coins_agents import load_classic_policy, load_policy
from coins_env import CoinsError, Config, classic
from coins_training import load_run, train
from coins_training.evaluation import FIRST_SEED
from coins_training.factory import new_trainer
from coins_training.loading import LoadedRecipe
from coins_training.recipe import make_recipe
from tests.training.users_code import LSTM, Anchored

TINY = {"game": "classic", "steps": 720, "envs": 8, "rollout": 30, "minibatch": 120}
TINY |= {"hidden": [8], "evaluation_seeds": 2, "stages": 3, "sampled": True}

pytestmark = pytest.mark.usefixtures("no_pictures", "coins")


def trainer_of(**keys):
    return new_trainer(LoadedRecipe.load(make_recipe(TINY | keys)))


def stop(_figures):
    raise KeyboardInterrupt


def test_a_rollout_holds_the_games_that_the_environment_plays():
    trainer = trainer_of(opponents=["self", "tit-for-tat"], rollout=50, minibatch=50, gamma=0.5)
    seeds, _, places, *_ = copy.deepcopy(trainer.seats.save())
    (rollout,) = trainer.rollouts()
    for column, place in enumerate(places):
        seat = place % 2
        game = classic.BatchEnv(1, autoreset=False)
        observations = game.reset(seeds[[place // 2]])
        for time in range(50):
            assert np.array_equal(observations[0, seat], rollout.observations[time, column])
            moves = [rollout.actions[time, column], rollout.other_actions[time, column]]
            if column >= trainer.seats.paired:
                assert game.consult(1 - seat, "tit-for-tat")[0] == moves[1].item()
            step = game.step(np.roll(moves, seat)[None])
            observations = step.observations
            assert step.rewards[0, seat] == rollout.rewards[time, column].item()
        # The time limit is not in the observation, so the game is valued as if it went on.
        _, value = trainer.actors[0].network(torch.from_numpy(observations[:, seat]))
        assert rollout.next_values[-1, column] == pytest.approx(value.item(), abs=1e-5)
    assert rollout.dones[-1].all() and not rollout.dones[:-1].any()
    assert trainer.recent_scores()[0] == pytest.approx(rollout.rewards.mean(dim=0).tolist())


def test_two_learners_with_users_code_resume_in_mid_game():
    keys = TINY | {"opponents": ["self", "league", "tit-for-tat"], "config": {"size": 4}}
    keys |= {"network": "gru", "alignment": 0.1, "standardize": True}
    keys |= {"partner": {"network": LSTM, "algorithm": Anchored, "alignment": 0}}
    whole = train(out="whole", **keys)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(out="broken", resume=True, callback=stop, **keys)
    broken = train(out="broken", resume=True, **keys)
    assert broken.policy.identity == whole.policy.identity
    assert broken.partner.identity == whole.partner.identity == load_run("whole").partner.identity
    assert broken.policy.size == broken.partner.size == 4


def test_a_sweep_reports_rewards_per_step(coins):
    sweep = train(out="sweep", seeds=[0, 1], **TINY | {"stages": 1})
    policy = load_classic_policy("sampled:sweep/default-1/policy.npz")
    seeds = FIRST_SEED + np.arange(2)
    first = classic.play_many(policy, "always-defect", seeds).reward_per_step[:, 0]
    second = classic.play_many("always-defect", policy, seeds).reward_per_step[:, 1]
    found = sweep.scores["default"]["always-defect"]["score"]["values"][1]
    assert found == pytest.approx(np.mean([first, second]))
    assert "default, per step" in coins("train", "--out", "sweep", "--resume").out
    assert "Per step" in coins("train", "--out", "sweep/default-1", "--resume").out


def test_an_agent_of_one_game_is_refused_by_the_other():
    run = train(out="run", **TINY | {"stages": 1})
    with pytest.raises(CoinsError, match="classic game, and cannot play Coins"):
        load_policy("learned:run/policy.npz")
    with pytest.raises(CoinsError, match="classic game, and cannot play Coins"):
        load_policy(run.policy)
    champion = Path(__file__).parents[2] / "agents/coins_agents/learned/champion.npz"
    for spec in ("greedy", "aligned", f"learned:{champion}", "llm:neighbour", load_policy("grim")):
        with pytest.raises(CoinsError, match="cannot play the classic game"):
            load_classic_policy(spec)
    with pytest.raises(CoinsError, match="size 3, not 5"):
        load_classic_policy("learned:run/policy.npz", size=5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"game": "clasic"}, "Did you mean 'classic'"),
        ({"trainer": "sb3"}, 'needs trainer = "native"'),
        ({"variant": "harsh"}, "no variants"),
        ({"config": {"size": 8}}, r"size of the board must be an integer in 3\.\.7"),
        ({"config": {"coin_cap": 8}}, "Unknown config field of the classic game"),
        ({"talk": True}, "hears nothing"),
        ({"config": Config(talk=True)}, "hears nothing"),
        ({"inputs": 20}, "is for Coins"),
        ({"opponents": "greedy"}, "cannot play the classic game"),
        ({"opponents": "always-defekt"}, "Did you mean 'always-defect'"),
        ({"partner": {"game": "coins"}}, "share 'game'"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(keys, message):
    with pytest.raises(CoinsError, match=message):
        train(out="run", **TINY | keys)
    assert not Path("run").exists()


def test_the_shipped_agent_cooperates_and_defends_itself():
    agent = load_classic_policy(" Classic-Aligned")
    assert (agent.name, agent.sampled) == ("classic-aligned", True)
    assert classic.play_many(agent, agent, range(300)).reward_per_step.mean() > 0.3
    assert (
        classic.play_many(agent, "always-defect", range(300)).reward_per_step[:, 0].mean() > -0.05
    )


@pytest.mark.slow
def test_alignment_makes_the_difference_in_the_classic_game():
    aligned = train("classic-aligned", out="aligned", seed=7).results
    assert aligned["self-sampled"]["score"] >= 0.28 and aligned["always-defect"]["score"] >= -0.05
    assert abs(train("classic-naive", out="naive", seed=7).results["self-sampled"]["score"]) < 0.03
