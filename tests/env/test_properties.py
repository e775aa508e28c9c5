"""What holds under every legal config."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from coins_env import BatchEnv, Config, View, parallel_env, verify_replay
from coins_env.baselines import BUILT_IN
from coins_env.config import FIELDS
from coins_env.engine.rooms import Rooms

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**63 - 100)


@st.composite
def configs(draw):
    """Any legal config of up to 40 beats, leaning to the small values that make games lively."""
    fields = {
        name: draw(st.integers(low, min(high, 12)) | st.integers(low, high))
        for name, (_, low, high) in FIELDS.items()
    }
    fields["max_beats"] = draw(st.integers(1, 40))
    fields["min_beats"] = draw(st.integers(1, fields["max_beats"]))
    return Config(**fields)


def beats_of(config, seed, first="random"):
    """Yields the environment, the observations and the rewards after the reset and each beat."""
    game = parallel_env(config=config)
    yield game, game.reset(seed=seed)[0], dict.fromkeys(game.agents, 0.0)
    while game.agents:
        policies = zip(game.agents, (first, "random"), strict=True)
        yield game, *game.step({a: game.consult(a, BUILT_IN[name]) for a, name in policies})[:2]


@seeded
@given(configs(), seeds)
def test_the_score_identity_holds_on_every_tick(config, seed):
    steps = list(beats_of(config, seed))
    replay = steps[0][0].replay()
    taken = np.zeros((len(replay["frames"]), 2), int)
    for event in replay["events"]:
        if event["k"] in ("pickup", "theft"):
            taken[event["t"] :, event["seat"]] += 1
    scores, thefts = (np.array([f[key] for f in replay["frames"]]) for key in ("sc", "th"))
    assert (scores == config.pickup_reward * taken - config.theft_penalty * thefts[:, ::-1]).all()
    earned = np.cumsum([list(rewards.values()) for _, _, rewards in steps[1:]], axis=0)
    assert (earned == scores[config.ticks_per_beat - 1 :: config.ticks_per_beat]).all()
    verify_replay(replay)


@seeded
@given(configs(), seeds)
def test_honest_never_steals(config, seed):
    *_, (game, _, _) = beats_of(config, seed, first="honest")
    assert game.replay()["results"]["thefts"][0] == 0


@seeded
@given(configs(), seeds)
def test_observations_are_in_their_space_and_hold_no_more_than_the_json(config, seed):
    for game, observations, _ in beats_of(config, seed):
        for agent, observation in observations.items():
            assert game.observation_space(agent).contains(observation)
            assert observation.any()
            seen = game.json_observation(agent)
            view = View.from_json(seen)
            assert view.to_json() == seen
            assert (view.flat()[0] == observation).all()


def test_the_longest_and_busiest_game_stays_in_the_space():
    highest = {name: high for name, (_, _, high) in FIELDS.items()}
    batch = BatchEnv(4, **highest | {"coin_spawn_interval_ticks": 1, "step_cooldown_ticks": 1})
    seen = [
        batch.reset(seed=0),
        *(batch.step(np.full((4, 2), 2)).observations for _ in range(1001)),
    ]
    space = batch.observation_space
    assert (space.low < space.high).all()
    assert (np.min(seen, axis=(0, 1, 2)) >= space.low).all()
    assert (np.max(seen, axis=(0, 1, 2)) <= space.high).all()


@seeded
@given(configs(), seeds, st.integers(0, 1), st.integers(0, 10))
def test_hidden_facts_never_change_an_observation(config, seed, seat, beats):
    rng, rooms = np.random.default_rng(seed), Rooms(config, [seed])
    for _ in range(beats):
        rooms.play_beat(rng.integers(0, 5, (1, 2), np.uint8))

    def seen():
        view = rooms.view(seat)
        return rooms.observe()[0, seat].tobytes(), view.to_json(), view._records.tobytes()

    before = seen()
    for name in ("seed", "streams", "ready", "spawn_due", "coins_placed"):
        rooms._records[name] += 12345
    rooms._records["facing"][0, 1 - seat] *= -1
    rooms._log[0, 1 - seat, :, -1] += 1  # the other seat's intents
    rooms.carried.notes[0, 1 - seat] = "secret"
    assert seen() == before


@seeded
@given(configs(), seeds, st.integers(2, 9), st.integers(2, 4))
def test_batch_size_and_threads_never_change_an_episode(config, seed, rooms, threads):
    def history(batch, seed):
        steps = [batch.reset(seed=seed)]
        for _ in range(45):
            orders = [BUILT_IN["random"](batch.view(seat)).intents for seat in (0, 1)]
            steps.append(batch.step(np.stack(orders, axis=1)).observations)
        return np.array(steps)

    together = history(BatchEnv(rooms, config=config), seed)
    assert (history(BatchEnv(rooms, threads=threads, config=config), seed) == together).all()
    assert (history(BatchEnv(1, config=config), seed + rooms - 1) == together[:, -1:]).all()
