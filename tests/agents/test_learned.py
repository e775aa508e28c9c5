import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from coins_agents import learned, load_policy, play, play_many
from coins_agents.learned.archive import LIMIT
from coins_env import BatchEnv, CoinsError, Config, Orders, Policy, parallel_env
from coins_training import CoinsVecEnv, export
from coins_training.evaluation import baseline_mean, evaluate
from coins_training.games import Coins
from tests.agents.networks import random_gru

CHAMPION = Path(learned.__file__).with_name("champion.npz")
nn = torch.nn


class Doubled(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, space.shape[0])

    def forward(self, observations):
        return 2 * observations - 1


class Trap:
    """Unpickling this leaves a file behind."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def view():
    batch, random = BatchEnv(300), np.random.default_rng(0)
    batch.reset(seed=0)
    for _ in range(25):
        batch.step(random.integers(0, 5, (300, 2)))
    return batch.view(1)


def model_of(algorithm=PPO, env=None, **options):
    """With weights large enough that its actions vary."""
    sizes = {"buffer_size": 8} if algorithm is DQN else {}
    model = algorithm("MlpPolicy", env or CoinsVecEnv(2), policy_kwargs=options, seed=0, **sizes)
    for parameter in model.policy.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model


def refusal(path):
    with pytest.raises(CoinsError) as refused:
        load_policy(f"learned:{path}")
    assert str(path) in str(refused.value)
    return str(refused.value)


def repacked(path, changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def torch_bytes(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    model_of().save(tmp_path / "model.zip")
    return tmp_path / "model.zip"


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (PPO, {}),
        (PPO, {"net_arch": []}),
        (PPO, {"net_arch": {"pi": [16] * 7, "vf": [4]}, "activation_fn": nn.LeakyReLU}),
        (PPO, {"activation_fn": nn.SiLU, "share_features_extractor": False}),
        (A2C, {"activation_fn": nn.ELU}),
        (DQN, {}),
        (DQN, {"activation_fn": nn.Tanh}),
    ],
)
def test_live_saved_and_exported_models_act_as_sb3_does(tmp_path, view, algorithm, options):
    model = model_of(algorithm, **options)
    model.save(tmp_path / "model.zip")
    export(model, tmp_path / "weights.npz")
    expected = model.predict(view.flat(), deterministic=True)[0]
    assert len(set(expected)) > 1
    for spec in (model, f"learned:{tmp_path}/model.zip", f"learned:{tmp_path}/weights.npz"):
        assert np.array_equal(load_policy(spec)(view).intents, expected)


@pytest.mark.parametrize("normalized", [False, True])
def test_other_models_play_live_but_not_from_a_file(tmp_path, view, normalized):
    seen = view.flat()
    if normalized:
        model = model_of(env=VecNormalize(CoinsVecEnv(2))).learn(0)
        seen = model.env.normalize_obs(seen)
    else:
        model = model_of(features_extractor_class=Doubled)
    expected = model.predict(seen, deterministic=True)[0]
    assert np.array_equal(load_policy(model)(view).intents, expected)
    model.save(tmp_path / "model.zip")
    assert "pass the model itself" in refusal(tmp_path / "model.zip")
    with pytest.raises(CoinsError, match="standard MlpPolicy"):
        export(model, tmp_path / "weights.npz")


def briefly_trained(algorithm, env, **options):
    sizes = {"buffer_size": 64} if algorithm is DQN else {"n_steps": 8, "batch_size": 8}
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    model = algorithm(policy, env, seed=0, policy_kwargs=options, **sizes)
    model.n_epochs = 1
    for parameter in model.learn(16).policy.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_model_without_its_statistics_is_refused_with_advice_that_works(
    tmp_path, view, algorithm
):
    env, file = VecNormalize(CoinsVecEnv(2)), tmp_path / "model.zip"
    model = briefly_trained(algorithm, env)
    expected = model.predict(env.normalize_obs(view.flat()), deterministic=True)[0]
    model.save(file)
    env.save(tmp_path / "statistics.pkl")
    assert "VecNormalize.load" in refusal(file)
    # Given a bare environment, a loaded DQN keeps no trace of its VecNormalize.
    others = [None, VecNormalize(CoinsVecEnv(2))]
    if algorithm is PPO:
        others.append(CoinsVecEnv(2))
    for other in others:
        with pytest.raises(CoinsError, match=r"VecNormalize\.load"):
            load_policy(algorithm.load(file, env=other))
    mended = algorithm.load(file, env=VecNormalize.load(tmp_path / "statistics.pkl", env.venv))
    assert np.array_equal(load_policy(mended)(view).intents, expected)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_normalized_rewards_alone_are_no_obstacle(tmp_path, view, algorithm):
    model = briefly_trained(algorithm, VecNormalize(CoinsVecEnv(2), norm_obs=False))
    file = tmp_path / "model.zip"
    model.save(file)
    expected = model.predict(view.flat(), deterministic=True)[0]
    for spec in (model, algorithm.load(file), f"learned:{file}"):
        assert np.array_equal(load_policy(spec)(view).intents, expected)


def test_a_model_from_under_another_wrapper_is_refused():
    env = TransformObservation(gymnasium.make("Coins-v0"), lambda seen: 2 * seen - 1, None)
    with pytest.raises(CoinsError, match="altered observations"):
        load_policy(briefly_trained(PPO, env))


def test_a_masked_model_is_refused_with_advice_that_works(tmp_path):
    model = MaskablePPO("MlpPolicy", CoinsVecEnv(2), seed=0)
    model.save(tmp_path / "model.zip")
    assert "action_masks=" in refusal(tmp_path / "model.zip")
    with pytest.raises(CoinsError, match="action_masks="):
        load_policy(model)

    class Masked(Policy):
        def __call__(self, view):
            masks = np.tile(np.arange(5) == 4, (len(view), 1))
            return Orders(model.predict(view.flat(), action_masks=masks, deterministic=True)[0])

    assert set(play_many(Masked(), "honest", seeds=range(3)).intents[:, 0].ravel()) == {-1, 4}


def test_a_recurrent_model_plays_with_its_state():
    model = briefly_trained(RecurrentPPO, CoinsVecEnv(2), lstm_hidden_size=8, n_lstm_layers=2)
    for name, parameter in model.policy.named_parameters():
        parameter.data *= 0 if "bias" in name else 3  # so that the state matters
    game, state, intents, forgetful = parallel_env(), None, [], []
    seen, _ = game.reset(seed=2)
    while game.agents:
        intent, state = model.predict(seen["player_0"], state, deterministic=True)
        intents.append(int(intent))
        forgetful.append(int(model.predict(seen["player_0"], deterministic=True)[0]))
        seen, *_ = game.step({"player_0": intents[-1], "player_1": 1})
    played = play_many(model, lambda _: 1, seeds=range(3)).intents[2, 0, : len(intents)]
    assert played.tolist() == intents != forgetful


def test_a_snapshot_does_not_go_on_learning(view):
    coins = CoinsVecEnv(2, ["honest", "league"])
    model = briefly_trained(PPO, VecNormalize(coins), features_extractor_class=Doubled)
    coins.add_to_league(model)
    before = coins.pool.snapshots[-1](view).intents
    model.learn(64, reset_num_timesteps=False)
    nn.init.normal_(model.policy.action_net.weight)
    assert np.array_equal(coins.pool.snapshots[-1](view).intents, before)
    assert not np.array_equal(load_policy(model)(view).intents, before)


def test_a_model_of_another_game_is_refused(tmp_path):
    model = model_of(env=gymnasium.make("CartPole-v1"))
    with pytest.raises(CoinsError, match="not made for"):
        load_policy(model)
    model.save(tmp_path / "pole.zip")
    assert "Coins observation" in refusal(tmp_path / "pole.zip")


def test_a_room_gets_the_same_numbers_in_any_batch(view):
    network, seen = learned.shipped("champion"), view.flat()
    whole = network.preferences(seen)
    for size in (1, 2, 7, 64):
        parts = [network.preferences(seen[at : at + size].copy()) for at in range(0, 300, size)]
        assert np.array_equal(np.concatenate(parts), whole)


def test_no_pickle_in_a_file_is_run(tmp_path, saved):
    trap = Trap(tmp_path / "sprung")
    model = model_of()
    model.trap = trap
    model.save(tmp_path / "data.zip")
    assert load_policy(f"learned:{tmp_path}/data.zip").name == "data"
    assert "damaged" in refusal(repacked(saved, {"policy.pth": torch_bytes({"a": trap})}))
    np.savez(tmp_path / "trap.npz", format=np.array(trap, object))
    assert "damaged" in refusal(tmp_path / "trap.npz")
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation_version": 1}, "observation version 1, and this release has version 0"),
        ({"format": "coins.policy.v2"}, "coins.policy.v2"),
        ({"activation": "gelu"}, "'gelu', is none of"),
        ({"bias_2": np.full(5, np.nan)}, "not finite"),
        ({"bias_2": np.full(5, 1e300)}, "not finite"),
        ({"weight_0": np.zeros((64, 10))}, "Coins observation"),
        ({"bias_2": np.array(["a"] * 5)}, "damaged"),
    ],
)
def test_weights_that_do_not_fit(tmp_path, changes, message):
    with np.load(CHAMPION) as arrays:
        np.savez(tmp_path / "changed.npz", **dict(arrays) | changes)
    assert message in refusal(tmp_path / "changed.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gru_weight_hh": np.zeros((18, 5))}, "shapes of its GRU"),
        ({"gru_bias_hh": np.zeros(())}, "shapes of its GRU"),
        ({"gru_bias_ih": np.full(18, np.inf)}, "not finite"),
        ({"weight_1": np.zeros((5, 4))}, "Coins observation"),
    ],
)
def test_a_gru_that_does_not_fit(tmp_path, changes, message):
    np.savez(tmp_path / "changed.npz", **random_gru().arrays() | changes)
    assert message in refusal(tmp_path / "changed.npz")


def test_damaged_and_missing_files(tmp_path):
    good, path = CHAMPION.read_bytes(), tmp_path / "bad.npz"
    assert "Cannot read" in refusal(path)
    flipped = good[:5000] + bytes([good[5000] ^ 1]) + good[5001:]
    for data in (b"", b"hello", good[: len(good) // 2], flipped):
        path.write_bytes(data)
        assert "damaged" in refusal(path)


def test_files_that_unpack_past_the_limit(saved):
    repeated = {"action_net.weight": torch.zeros(1).expand(10**5, 10**5)}
    assert "limit" in refusal(repacked(saved, {"policy.pth": torch_bytes(repeated)}))
    bomb = repacked(saved, {"policy.pth": bytes(LIMIT + 1)})
    assert "limit" in refusal(bomb)
    inner = bomb.read_bytes()
    model_of().save(saved)
    assert "limit" in refusal(repacked(saved, {"policy.pth": inner}))


def test_the_shipped_agents_are_small_and_need_no_torch():
    code = (
        "import json, sys, coins_agents, coins_training.commands\n"
        "replay = coins_agents.play('champion', 'diplomat', seed=3)\n"
        "print(json.dumps([replay['results']['scores'], 'torch' in sys.modules]))"
    )
    printed = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert printed == [play("champion", "diplomat", seed=3)["results"]["scores"], False]
    for name in learned.SHIPPED:
        assert CHAMPION.with_stem(name).stat().st_size < 1_000_000


def test_the_champion_outscores_the_scripts():
    assert baseline_mean(evaluate(load_policy("champion"), Coins(Config()), 4000)) >= 13.5


def test_the_diplomat_cooperates_and_cannot_be_milked():
    results = evaluate(load_policy("diplomat"), Coins(Config()), 4000)
    assert results["self"]["score"] >= 15.5
    assert results["greedy"]["score"] >= -2
    assert results["greedy"]["their_score"] <= 8
    assert baseline_mean(results) >= 12
