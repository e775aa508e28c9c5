"""The engine plays as its plain twin does, and the twin as the original game did."""

import random

import pytest

from coins_env import BatchEnv, Config, Intent, parallel_env
from tests.env.twin import Twin
from tests.reference import CASES, replay_digests

INTENTS = [intent.name.lower() for intent in Intent]
RANGES = {
    "ticks_per_beat": (1, 120),
    "max_beats": (1, 1000),
    "end_chance_permille": (0, 1000),
    "coin_cap": (1, 47),
    "coin_spawn_interval_ticks": (1, 1000),
    "initial_coins": (0, 47),
    "pickup_reward": (1, 100),
    "theft_penalty": (0, 100),
    "step_cooldown_ticks": (1, 120),
    "truce_beats": (1, 1000),
}


def some_number(luck, low, high):
    """Often a limit, and more often small: most games with large numbers are uneventful."""
    small = low + int((high - low + 1) ** luck.random() ** 2) - 1
    return luck.choices([low, high, luck.randint(low, high), small], [1, 1, 2, 5])[0]


def some_config(luck, most_ticks):
    while True:
        fields = {name: some_number(luck, *limits) for name, limits in RANGES.items()}
        if fields["ticks_per_beat"] * fields["max_beats"] <= most_ticks:
            return Config(**fields, min_beats=some_number(luck, 1, fields["max_beats"]))


def some_game(luck, config, seed):
    """A finished twin, with each beat's actions and rewards."""
    twin, actions, rewards = Twin(config, seed), [], []
    habits = [[luck.random() ** 2 for _ in INTENTS] for _ in range(2)]
    while not twin.reason:
        actions.append([luck.choices(range(len(INTENTS)), habit)[0] for habit in habits])
        rewards.append(twin.play_beat([INTENTS[action] for action in actions[-1]]))
    return twin, actions, rewards


def compare(case, most_ticks):
    """Play a random config on both, and return the kinds of event that it led to."""
    luck = random.Random(case)
    config, seed = some_config(luck, most_ticks), some_number(luck, 0, 2**63 - 2)
    games = [some_game(luck, config, seed + room) for room in range(2)]

    twin, actions, _ = games[1]
    env = parallel_env(config=config)
    env.reset(seed=seed + 1)
    for pair in actions:
        env.step(dict(zip(env.possible_agents, pair, strict=True)))
    replay = env.replay()
    assert replay["frames"] == twin.frames, case
    assert [event for event in replay["events"] if event["k"] != "order"] == twin.events, case

    # A batch records nothing, so it is free to skip the ticks in which nothing happens.
    batch = BatchEnv(len(games), config=config)
    batch.reset(seed=seed)
    for beat in range(max(twin.beat for twin, _, _ in games)):
        step = batch.step([actions[beat % len(actions)] for _, actions, _ in games])
        for room, (twin, _, rewards) in enumerate(games):
            if beat < twin.beat:
                assert step.rewards[room].tolist() == rewards[beat], case
                assert step.ended[room] == (beat + 1 == twin.beat), case
    return {event.get("why") or event.get("reason") or event["k"] for event in replay["events"]}


def test_the_engine_agrees_on_random_configs_and_intents():
    seen = set().union(*(compare(case, most_ticks=1200) for case in range(60)))
    assert seen == {
        *("order", "pickup", "theft", "spawn", "leadchange", "beatclose", "truce"),
        *("restraint", "contested", "random_end", "beat_cap"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", range(1000, 1200))
def test_the_engine_agrees_on_games_of_any_length(case):
    assert "beatclose" in compare(case, most_ticks=120_000)


def test_the_twin_plays_the_originals_games():
    cases = [case for case in CASES if all(isinstance(seat, list) for seat in case["seats"])]
    assert len(cases) >= 20
    for case in cases:
        twin = Twin(Config.from_json(case["config"], case["variant"]), case["seed"])
        for intents in zip(*case["seats"], strict=True):
            if not twin.reason:
                twin.play_beat(intents)
        digests = replay_digests({"frames": twin.frames, "events": twin.events})
        assert digests == {"frames": case["frames"], "events": case["events"]}
