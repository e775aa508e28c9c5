import numpy as np
import pytest

from coins_env import OBSERVATION_FIELDS, BatchEnv, CoinsError, Config, Intent, Order, View
from coins_env.baselines import BUILT_IN
from coins_env.observations import flat
from tests.reference import digest


def played(beats, rooms=20, **settings):
    batch = BatchEnv(rooms, **settings)
    batch.reset(seed=0)
    for intents in np.random.default_rng(0).integers(0, 5, (beats, rooms, 2)):
        batch.step(intents)
    return batch


def plain_values(seen):
    """The flat observation's raw values, worked out slowly from the JSON one."""
    log, raw = seen["beatLog"], {}
    for who, side, rival in (("my", "you", "them"), ("their", "them", "you")):
        cog, colour = seen[side], seen[side].get("colour", seen["colour"])
        last = max([entry["beat"] for entry in log if entry[side]["thefts"]], default=0)
        values = {key: cog[key] for key in ("score", "pickups", "thefts")}
        values |= {"x": cog["x"] - 4, "y": cog["y"] - 4, "has_stolen": cog["thefts"] > 0}
        values["quiet_beats"] = len(log) - last
        values["coins"] = sum(coin["colour"] == colour for coin in seen["coins"])
        for kind in ("own", "other"):
            coins = [c for c in seen["coins"] if (c["colour"] == colour) == (kind == "own")]
            near, far = (
                [abs(c["x"] - at["x"]) + abs(c["y"] - at["y"]) for c in coins]
                for at in (cog, seen[rival])
            )
            values[f"{kind}_distance"] = min(near, default=13)
            values[f"{kind}_near"] = sum(steps <= 3 for steps in near)
            values[f"{kind}_lead"] = sum(steps < min(far) for steps in near)
        raw |= {f"{who}_{name}": value for name, value in values.items()}
    raw["history"], raw["board"] = np.zeros((24, 5)), np.zeros((7, 7))
    for age, entry in enumerate(log[::-1][:24]):
        counts = [entry[side][key] for key in ("thefts", "pickups") for side in ("you", "them")]
        raw["history"][age] = [*counts, Intent[entry["you"]["intent"].upper()] + 1]
    for coin in seen["coins"]:
        raw["board"][coin["y"] - 1, coin["x"] - 1] = 1 if coin["colour"] == seen["colour"] else -1
    return raw


def assert_holds(observation, raw):
    for field in (field for field in flat.LAYOUT if field.name in raw):
        value = np.ravel(raw[field.name]).astype(float)
        expected = value / (field.scale if field.span else abs(value) + field.scale)
        assert observation[OBSERVATION_FIELDS[field.name]] == pytest.approx(expected, abs=1e-3), (
            field
        )


@pytest.mark.parametrize("beats", [0, 5, 30])
@pytest.mark.parametrize("seat", [0, 1])
def test_the_flat_fields_are_what_the_layout_says(beats, seat):
    view = played(beats, min_beats=40, max_beats=40).view(seat)
    for room, observation in enumerate(view.flat()):
        assert_holds(observation, plain_values(view.to_json(room)))


@pytest.mark.parametrize(
    ("beats", "raw"),
    [
        (
            0,
            {
                "safe_beats": 11,
                "end_odds": 0,
                "expected_beats": 17.75,
                "ticks_to_spawn": 12,
                "coins_due": 1,
            },
        ),
        (
            1,
            {
                "beats_played": 1,
                "beats_to_cap": 23,
                "ticks_to_spawn": 4,
                "coins_due": 2,
                "theft_penalty": 2,
            },
        ),
        (11, {"safe_beats": 0, "end_odds": 120, "min_beats": 12, "coin_cap": 8}),
        (23, {"end_odds": 1000, "expected_beats": 1}),
    ],
)
def test_the_clock_fields(beats, raw):
    assert_holds(flat.clock_table(Config())[beats], raw)


def test_the_observation_never_changes_under_v0():
    """If this fails, trained weights would misread the game: make a v1 instead."""
    batch = BatchEnv(8)
    seen = [batch.reset(seed=0)]
    seen += [batch.step((np.arange(16).reshape(8, 2) + n) % 5).observations for n in range(30)]
    assert (flat.OBSERVATION_VERSION, flat.SIZE) == (0, 213)
    assert digest(np.round(np.array(seen, float) * 1e4).astype(int).tolist()) == "02c1f13a3bb76d48"


def test_a_views_arrays_agree_with_its_json():
    view = played(6).view(1)
    seen = view.to_json(3)
    sides, log = (seen["you"], seen["them"]), seen["beatLog"]
    assert view.positions[3].tolist() == [[cog["x"], cog["y"]] for cog in sides]
    assert view.scores[3].tolist() == log[-1]["score"]
    assert view.pickups[3].tolist() == view.pickup_history[3].sum(0).tolist()
    assert view.theft_history[3, :6, 1].tolist() == [entry["them"]["thefts"] for entry in log]
    assert view.intent_history[3, 5:7].tolist() == [Intent[log[5]["you"]["intent"].upper()], -1]
    coins = {(int(c["colour"] == "copper"), c["y"] - 1, c["x"] - 1) for c in seen["coins"]}
    assert set(map(tuple, np.argwhere(view.coins[3]).tolist())) == coins


def test_a_view_is_a_snapshot():
    batch = played(2)
    view = batch.view(0)
    before = view.flat()
    batch.step(np.ones((20, 2), int))
    view.thefts[:] = 99
    assert (view.flat() == before).all()


def test_random_draws_evenly_and_apart_for_each_seat_and_beat():
    draws = [BUILT_IN["random"](played(b, 5000).view(s)).intents for b in (0, 1) for s in (0, 1)]
    assert np.bincount(np.ravel(draws)) / 20_000 == pytest.approx([0.2] * 5, abs=0.01)
    assert np.corrcoef(draws) == pytest.approx(np.eye(4), abs=0.05)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"coins": [{"x": 9, "y": 1, "colour": "copper"}]}, r"coins\.0\.x"),
        ({"protocol": "other"}, "protocol"),
        ({"minBeats": 1, "maxBeats": 2}, "past maxBeats"),
    ],
)
def test_a_damaged_json_observation_is_refused(damage, message):
    with pytest.raises(CoinsError, match=message):
        View.from_json(played(3).view(0).to_json() | damage)


def test_say_and_notes_are_tidied():
    order = Order(0, say=" one\r\ntwo\ud800" + "é" * 99, notes=" a\nb" + "𝄞" * 999)
    assert order.say == "one two\ufffd" + "é" * 40
    assert order.notes == "a\nb" + "𝄞" * 297


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda seen: seen["them"].update(thefts=99), "them.thefts is 99"),
        (lambda seen: seen["you"].update(score=-99), "you.score is -99"),
        (lambda seen: seen["beatLog"][0].update(score=[50, 0]), "beatLog.0.score.0 is 50"),
        (lambda seen: seen.update(beat=24), "beat is 24"),
        (lambda seen: seen.update(beatLog=seen["beatLog"][-1:]), "beat is 6"),
        (lambda seen: seen.update(tick=1), "tick is 1"),
        (lambda seen: seen.update(slot=1), "alias is 'Copper'"),
        (lambda seen: seen.update(minBeats=5, maxBeats=5), "past maxBeats"),
        (lambda seen: seen["coins"].append(seen["you"] | {"colour": "copper"}), "share a cell"),
        (lambda seen: seen["beatLog"][0]["you"].update(thefts=50), "more thefts than pickups"),
    ],
)
def test_an_observation_that_contradicts_itself_is_refused(edit, message):
    seen = played(5).view(0).to_json()
    edit(seen)
    with pytest.raises(CoinsError, match=message):
        View.from_json(seen)
