import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import coins_agents
from coins_env import CoinsError, classic
from coins_env.classic import BatchEnv, play_many

ACTIONS = np.random.default_rng(0).integers(0, 4, (120, 6, 2))


def started(rooms=6, seed=0, **options):
    batch = BatchEnv(rooms, **options)
    batch.reset(seed=seed)
    return batch


class Recurrent(classic.Policy):
    """A small network whose actions depend on all that it has seen."""

    name = "recurrent"
    memory_size = 4
    size = 3
    weights = np.random.default_rng(0).integers(0, 5, (36, 4))

    def act(self, observations, memory, luck):
        memory += observations @ self.weights  # in place, which the caller must allow for
        return (memory.sum(axis=1) + 2 * luck).astype(int) % 4, memory


@pytest.mark.parametrize("size", range(3, 8))
def test_observations_are_three_marks_in_four_planes(size):
    batch = BatchEnv(64, size=size)
    observations = batch.reset(seed=0)
    assert (observations.shape, observations.dtype) == ((64, 2, 4 * size * size), np.float32)
    assert (observations.sum(axis=2) == 3).all()
    assert observations[0, 0] in batch.observation_space


def test_a_seed_plays_the_same_game_in_every_release_of_this_version():
    assert classic.VERSION == 0
    assert play_many("random", "tit-for-tat", [0, 1, 2**63 - 1]).scores.tolist() == [
        [1, 1],
        [3, 3],
        [2, 3],
    ]


def test_the_fiftieth_step_pays_ends_and_starts_the_next_episode():
    batch = started()
    manual = started(autoreset=False)
    total = np.zeros((6, 2))
    for number, actions in enumerate(ACTIONS[:50], 1):
        step = batch.step(actions)
        last = manual.step(actions)
        total += step.rewards
        assert step.ended.tolist() == [number == 50] * 6
        assert len(step.final) == len(step.final.observations) == (6 if number == 50 else 0)
    assert step.rewards.any()
    assert (step.final.scores == total).all()
    assert step.final.seeds.tolist() == step.final.rooms.tolist() == list(range(6))
    assert (step.final.observations == last.observations).all()
    assert (step.observations == manual.reset()).all()
    assert not batch.outcomes().pickups.any()
    assert not set(batch.outcomes().seeds) & set(step.final.seeds)


def test_without_autoreset_the_rooms_stay_ended():
    batch = started(autoreset=False)
    *_, last, after = [batch.step(actions) for actions in ACTIONS[:51]]
    assert after.ended.all() and not after.rewards.any()
    assert (len(last.final), len(after.final), batch.steps) == (6, 0, 50)
    assert (after.observations == last.observations).all()


def test_each_step_returns_new_arrays():
    batch = started()
    first, second = batch.step(ACTIONS[0]), batch.step(ACTIONS[1])
    for name in ("observations", "rewards", "ended"):
        assert not np.shares_memory(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("policy", [*classic.SCRIPTS, Recurrent()])
def test_batching_never_changes_a_game(policy):
    together = play_many(policy, "random", range(5, 45))
    apart = play_many(policy, "random", [44, 7])
    assert (apart.pickups == together.pickups[[39, 2]]).all()
    assert (apart.scores == together.scores[[39, 2]]).all()


def test_memory_moves_on_once_a_step_and_is_zero_in_each_new_episode():
    batch = started()
    for _ in range(2):
        seeds = batch.outcomes().seeds
        for _ in range(50):
            batch.consult(0, Recurrent())
            actions = [batch.consult(0, Recurrent()), batch.consult(1, "Tit-For-Tat ")]
            step = batch.step(np.transpose(actions))
        assert (step.final.scores == play_many(Recurrent(), "tit-for-tat", seeds).scores).all()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_in_mid_episode_goes_on_identically_and_independently(clone):
    def play(batch, steps):
        return [
            batch.step(np.stack([batch.consult(0, Recurrent()), theirs], axis=1)).observations
            for theirs in ACTIONS[:steps, :, 1]
        ]

    batch = started()
    play(batch, 17)
    twin = clone(batch)
    assert np.array_equal(play(batch, 120), play(twin, 120))
    unstarted = BatchEnv(6)
    assert not np.array_equal(clone(unstarted).reset(), clone(unstarted).reset())


def test_scripts_can_be_pickled():
    for script in classic.SCRIPTS.values():
        assert pickle.loads(pickle.dumps(script)).name == script.name


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[0, 4]], r"0\.\.3, not 4"),
        ([[-1, 0]], r"0\.\.3, not -1"),
        ([[256, 0]], r"0\.\.3, not 256"),
        ([[0.0, 1.0]], "not float64"),
        ([[True, False]], "not bool"),
        ([0, 1], r"shape \(1, 2\)"),
        ([[0], [1, 2]], "ragged"),
    ],
)
def test_bad_actions_are_refused_before_anything_changes(actions, message):
    batch = started(1)
    before = pickle.dumps(batch)
    with pytest.raises(CoinsError, match=message):
        batch.step(actions)
    assert pickle.dumps(batch) == before


@pytest.mark.parametrize(
    "make", [lambda size: BatchEnv(1, size=size), lambda size: classic.parallel_env(size=size)]
)
@pytest.mark.parametrize("size", [2, 8, 3.0, "3", None])
def test_a_size_out_of_range_is_refused(make, size):
    with pytest.raises(CoinsError, match=r"size of the board must be an integer in 3\.\.7"):
        make(size)


def test_other_misuse_says_what_is_wrong():
    with pytest.raises(RuntimeError, match="reset"):
        BatchEnv(1).step([[0, 0]])
    with pytest.raises(CoinsError, match="rooms"):
        BatchEnv(0)
    with pytest.raises(CoinsError, match="seat"):
        started().consult(2, "random")
    with pytest.raises(AttributeError, match="size"):
        started().size = 4
    with pytest.raises(CoinsError, match="'recurrent' plays a board of size 3, not 4"):
        play_many(Recurrent(), "random", [0], size=4)
    with pytest.raises(CoinsError, match="Did you mean 'always-defect'"):
        play_many("always_defect", "random", [0])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.zeros(2, int), "a pair"),
        ((np.full(2, 4), np.zeros((2, 4))), r"0\.\.3, not 4"),
        ((np.zeros(2, int), None), r"memory must be \(2, 4\)"),
        ((np.zeros(2, int), np.full((2, 4), np.nan)), "finite"),
    ],
)
def test_a_bad_answer_names_the_policy(answer, message):
    policy = Recurrent()
    policy.act = lambda *_: answer
    with pytest.raises(CoinsError, match=f"'recurrent' gave a bad answer.*{message}"):
        play_many(policy, "random", [0, 1])


def test_an_agent_of_one_game_is_refused_by_the_other():
    with pytest.raises(CoinsError, match="'honest' is a policy of Coins, and cannot play the cla"):
        play_many("random", coins_agents.load_policy("honest"), [0])
    with pytest.raises(CoinsError, match="Unknown script of the classic game 'champion'"):
        play_many("champion", "random", [0])
    game = classic.parallel_env()
    game.reset()
    with pytest.raises(CoinsError, match="policy of Coins"):
        game.consult("player_0", coins_agents.load_policy("honest"))
    with pytest.raises(CoinsError, match="policy of the classic game, and cannot play Coins"):
        coins_agents.play(classic.SCRIPTS["random"], "honest")


def test_coins_does_not_load_the_classic_game():
    code = "import sys, coins_env; sys.exit('coins_env.classic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
