from dataclasses import replace

import numpy as np
import pytest

from coins_agents import learned
from coins_agents.learned import Network
from coins_agents.learned.layer import Layer
from coins_env import BatchEnv, CoinsError


def view_of(rooms, first_seed=0):
    batch = BatchEnv(rooms)
    batch.reset(seed=first_seed)
    for beat in range(7):
        batch.step(np.full((rooms, 2), beat % 3))
    return batch.view(1)


def network_of(*sizes, activation="relu", seed=0):
    random = np.random.default_rng(seed)
    shapes = list(zip([*sizes[1:], 5], sizes, strict=True))
    weights = [random.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    biases = [random.normal(0, 0.1, shape[0]).astype(np.float32) for shape in shapes]
    return Network.padded(weights, biases, activation, "test")


@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (5, 64), (64, 65), (65, 213), (200, 128)])
def test_a_layer_is_a_matrix_product(outputs, inputs):
    random = np.random.default_rng(0)
    weight, bias = random.normal(size=(outputs, inputs)), random.normal(size=outputs)
    values = random.normal(size=(30, inputs)) * (random.random((30, inputs)) < 0.6)
    values[0], values[1] = 0, 1
    layer = Layer(weight, bias)
    np.testing.assert_allclose(layer(values), values @ weight.T + bias, atol=1e-4)
    assert np.array_equal(layer(values)[7:8], layer(values[7:8]))
    assert np.array_equal(Layer(weight, bias, relu=True)(values), np.maximum(layer(values), 0))
    assert layer(values[:0]).shape == (0, outputs)
    with pytest.raises(ValueError, match="inputs"):
        layer(np.ones((2, inputs + 1)))


@pytest.mark.parametrize("sampled", [False, True])
def test_near_ties_fall_the_same_way_in_any_batch(sampled):
    network, view = network_of(213, 96, activation="tanh"), view_of(40)
    noise = np.random.default_rng(1).normal(1, 1e-7, (5, 96)).astype(np.float32)
    weights = [network.weights[0], network.weights[1][:1] * noise]
    biases = [network.biases[0], np.zeros(5, np.float32)]
    network = Network(weights, biases, "tanh", "tied", sampled)
    together = network(view).intents.tolist()
    assert len(set(together)) > 2
    assert together == [network(view_of(1, room)).intents[0] for room in range(40)]
    if not sampled:
        assert together == network.preferences(view.flat()).argmax(axis=1).tolist()


def test_luck_picks_from_the_softmax():
    view = view_of(200)
    odds = np.array([0.1, 1e-30, 0.5, 0.15, 0.25], np.float32)
    network = Network([np.zeros((5, 213), np.float32)], [np.log(odds) + 80], "relu", "die", True)
    assert np.array_equal(network(view).intents, np.searchsorted(odds.cumsum(), view.luck))
    assert set(network(view).intents) == {0, 2, 3, 4}


def test_a_short_network_is_stored_at_full_width_and_reads_only_its_part(tmp_path):
    network, view = network_of(64, 16), view_of(50)
    learned.save(network, tmp_path / "short.npz")
    with np.load(tmp_path / "short.npz") as arrays:
        assert (str(arrays["format"]), arrays["weight_0"].shape) == ("coins.policy.v1", (16, 213))
    loaded = learned.load(tmp_path / "short.npz")
    hidden = np.maximum(view.flat() @ loaded.weights[0].T + loaded.biases[0], 0)
    expected = (hidden @ loaded.weights[1].T + loaded.biases[1]).argmax(axis=1)
    assert loaded.inputs == 64
    assert np.array_equal(loaded(view).intents, expected)


def test_the_identity_follows_what_decides_its_play():
    network = network_of(20, 8)
    assert replace(network, name="other").identity == network_of(20, 8).identity
    others = network_of(20, 8, seed=1), network_of(20, 8, activation="tanh")
    assert len({each.identity for each in (network, replace(network, sampled=True), *others)}) == 4


def test_a_network_cannot_change_under_its_identity():
    weight = np.ones((5, 213), np.float32)
    network = Network([weight], [np.zeros(5, np.float32)], "relu", "test")
    weight[0] = 2
    assert (network.weights[0] == 1).all()
    with pytest.raises(AttributeError):
        network.sampled = True
    with pytest.raises(TypeError):
        network.weights[0] = weight


def test_shipped_names_stand_for_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert learned.load(" Diplomat").identity == learned.shipped("diplomat").identity
    sampled = learned.load("diplomat", sampled=True)
    assert (sampled.name, sampled.sampled) == ("diplomat-sampled", True)
    learned.save(network_of(20), "diplomat")
    assert learned.load("diplomat").inputs == 20


def test_action_values_cannot_be_sampled(tmp_path):
    learned.save(replace(network_of(20), action_values=True), tmp_path / "q.npz")
    with pytest.raises(CoinsError, match="action values"):
        learned.load(tmp_path / "q.npz", sampled=True)
