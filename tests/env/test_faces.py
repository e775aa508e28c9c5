"""One conformance suite, run on every face."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

from coins_env import BatchEnv, CoinsError, Config, Intent, env, parallel_env

GREEDY = Intent.TAKE_ANY


class Parallel:
    """Each of these drives seat 0 against greedy; `step` gives (observation, reward, ended)."""

    def __init__(self, **settings):
        self.env = parallel_env(**settings)

    def reset(self, seed=None):
        return self.env.reset(seed=seed, options={"unknown": 1})[0]["player_0"]

    def step(self, action):
        step = self.env.step({"player_0": action, "player_1": GREEDY})
        return [part["player_0"] for part in step[:3]]


class TurnBased:
    def __init__(self, **settings):
        self.env = env(**settings)

    def reset(self, seed=None):
        self.env.reset(seed=seed, options={"unknown": 1})
        return self.env.last()[0]

    def step(self, action):
        self.env.step(action)
        self.env.step(GREEDY)
        return self.env.last()[:3]


class Single:
    def __init__(self, **settings):
        self.env = gymnasium.make("coins_env:Coins-v0", opponent="greedy", **settings).unwrapped

    def reset(self, seed=None):
        return self.env.reset(seed=seed, options={"unknown": 1})[0]

    def step(self, action):
        return self.env.step(action)[:3]


class Vector:
    def __init__(self, **settings):
        self.env = gymnasium.make_vec("coins_env:Coins-v0", 1, opponent="greedy", **settings)

    def reset(self, seed=None):
        return self.env.reset(seed=seed, options={"unknown": 1})[0][0]

    def step(self, action):
        return [part[0] for part in self.env.step([action])[:3]]


class Batch:
    def __init__(self, **settings):
        self.env, self.opening = BatchEnv(1, **settings), None

    def reset(self, seed=None):
        opening, self.opening = self.opening, None  # a room that ended has already restarted
        return self.env.reset(seed)[0, 0] if seed is not None or opening is None else opening

    def step(self, action):
        step = self.env.step(np.array([[action, GREEDY]], np.asarray(action).dtype))
        if step.ended[0]:
            self.opening = step.observations[0, 0]
            return step.final.observations[0, 0], step.rewards[0, 0], True
        return step.observations[0, 0], step.rewards[0, 0], False


@pytest.fixture(params=[Parallel, TurnBased, Single, Vector, Batch])
def face(request):
    return request.param


def finish(game):
    """Play on to the end. The observations are copied only then, to catch a reused buffer."""
    steps = []
    while not steps or not steps[-1][2]:
        steps.append(game.step(len(steps) % 5))
    return [(seen.tolist(), float(reward), bool(ended)) for seen, reward, ended in steps]


def episodes(game, seed):
    return [(game.reset(each).tolist(), finish(game)) for each in (seed, None, None)]


@pytest.mark.parametrize("variant", ["standard", "scarce"])
def test_a_seed_gives_the_same_episodes_on_every_face(face, variant):
    found = episodes(face(variant=variant), np.int64(7))
    assert found == episodes(Parallel(variant=variant), 7)
    assert found[0] != found[1] != found[2]
    assert len({str(seen) for seen, _, _ in found[0][1]}) == len(found[0][1])


def test_clones_of_an_unseeded_environment_play_different_games(face):
    frozen = pickle.dumps(face())
    assert (pickle.loads(frozen).reset() != pickle.loads(frozen).reset()).any()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_copy_made_mid_episode_goes_on_alike_and_apart(face, clone):
    game = face()
    game.reset(3)
    game.step(1)
    twin = clone(game)
    assert finish(twin) == finish(game)


@pytest.mark.parametrize("action", [np.int32(2), np.uint8(2), np.array(2), Intent.TAKE_THEIRS])
def test_any_kind_of_integer_is_an_action(face, action):
    game, plain = face(), face()
    game.reset(1), plain.reset(1)
    assert (game.step(action)[0] == plain.step(2)[0]).all()


@pytest.mark.parametrize("action", [5, -1, 257, True, np.True_, 1.0, "hold", None, 2**70])
def test_a_bad_action_is_refused_and_changes_nothing(face, action):
    game, untouched = face(), face()
    game.reset(1), untouched.reset(1)
    with pytest.raises(CoinsError, match=r"[Aa]ction"):
        game.step(action)
    assert finish(game) == finish(untouched)


@pytest.mark.parametrize("seed", [-1, 2**63, 1.5, "7", True])
def test_a_bad_seed_is_refused_and_changes_nothing(face, seed):
    game, untouched = face(), face()
    game.reset(1), untouched.reset(1)
    with pytest.raises(CoinsError, match=r"seed must be an integer in 0\.\."):
        game.reset(seed)
    assert finish(game) == finish(untouched)


def test_stepping_before_a_reset_says_to_reset(face):
    with pytest.raises(RuntimeError, match=r"call reset\(\)"):
        face().step(0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variant": "harhs"}, "Unknown variant 'harhs'. Did you mean 'harsh'?"),
        ({"coincap": 3}, "Unknown config field 'coincap'. Did you mean 'coin_cap'?"),
        ({"seed": 3}, "Unknown config field 'seed'"),
        ({"coin_cap": 48}, "coin_cap must be an integer in 1..47, not 48."),
        ({"theft_penalty": 2.0}, "theft_penalty must be an integer in 0..100, not 2.0."),
        ({"max_beats": 5}, "min_beats must be in 1..max_beats (5), not 12."),
    ],
)
def test_a_bad_setting_is_named(face, settings, message):
    with pytest.raises(CoinsError) as refusal:
        face(**settings)
    assert message in str(refusal.value)


@pytest.mark.parametrize("face", [Parallel, TurnBased, Single])
def test_a_single_game_gives_python_values_and_then_a_replay(face):
    game = face()
    game.reset(7)
    _, reward, ended = game.step(0)
    assert (type(reward), type(ended)) == (float, bool)
    with pytest.raises(RuntimeError, match="finish it"):
        game.env.replay()
    finish(game)
    replay = game.env.replay()
    assert replay["seed"] == 7
    replay["frames"].clear()
    assert game.env.replay()["frames"]


def test_the_next_seed_is_the_documented_hash():
    game = Parallel()
    game.reset(0), game.reset(), finish(game)
    assert game.env.replay()["seed"] == 0xE220A8397B1DCDAF >> 11  # SplitMix64's first output for 0


def in_buffers(game):
    """As Ray sends it: the arrays travel beside the pickle, and arrive read-only and shared."""
    buffers = []
    frozen = pickle.dumps(game, 5, buffer_callback=buffers.append)
    sent = [buffer.raw().toreadonly() for buffer in buffers]
    return lambda: pickle.loads(frozen, buffers=sent)


def test_copies_from_one_set_of_buffers_go_on_apart(face):
    game = face()
    game.reset(3)
    game.step(1)
    load = in_buffers(game)
    assert finish(game) == finish(load()) == finish(load())


def test_a_shallow_copy_goes_on_apart(face):
    game, twin = face(), face()
    game.reset(3)
    twin.env = copy.copy(game.env)
    assert finish(twin) == finish(game)


@pytest.mark.parametrize("seed", [None, 5])
def test_a_new_config_is_played_from_the_next_reset(face, seed):
    game, fresh = face(), face(variant="scarce")
    game.reset(1), fresh.reset(1)
    game.env.config = Config("scarce")
    assert (game.reset(seed).tolist(), finish(game)) == (fresh.reset(seed).tolist(), finish(fresh))
    with pytest.raises(CoinsError, match="must be a Config"):
        game.env.config = "harsh"


@pytest.mark.parametrize("face", [Vector, Batch])
def test_a_batch_does_not_play_on_under_a_config_that_is_not_its_own(face):
    game = face()
    game.reset(1)
    game.env.config = Config("scarce")
    with pytest.raises(CoinsError, match=r"call reset\(\)"):
        game.step(0)
    with pytest.raises(AttributeError, match="cannot change"):
        setattr(game.env, "rooms" if face is Batch else "num_envs", 2)


@pytest.mark.parametrize("face", [Parallel, Single, Vector])
def test_numeric_infos_always_have_the_same_keys(face):
    game = face(numeric_infos=True, min_beats=2, max_beats=2).env
    action = {Parallel: {"player_0": 1, "player_1": 1}, Single: 1, Vector: [1]}[face]
    infos = [game.reset(seed=7)[1], game.step(action)[4], game.step(action)[4]]
    infos = [info.get("player_0", info) for info in infos]
    keys = {"score", "pickups", "thefts", "stolen_from", "beats"}
    assert [{key for key in info if key[0] != "_"} for info in infos] == [keys] * 3
    assert np.ravel([info["beats"] for info in infos]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("name", "value"), [("variant", "harsh"), ("theft_penalty", 5)])
def test_a_config_field_cannot_be_assigned_to_no_effect(face, name, value):
    with pytest.raises(AttributeError, match=rf"assign config = Config\({name}={value!r}\)"):
        setattr(face().env, name, value)


def test_nor_through_gymnasiums_wrappers():
    with pytest.raises(AttributeError, match="part of the config"):
        gymnasium.make("coins_env:Coins-v0").set_wrapper_attr("theft_penalty", 5)


def test_a_vector_environment_cannot_be_told_to_render():
    with pytest.raises(CoinsError, match="To render"):
        Vector().env.render_mode = "ansi"


@pytest.mark.parametrize("face", [Vector, Batch])
def test_too_many_seeds_are_refused_without_listing_them(face):
    with pytest.raises(CoinsError, match="list of seeds needs"):
        face().reset(range(10**30))
