import json

import pytest

from coins_env import CoinsError, Config, read_replay, verify_replay, write_replay
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.game import Game
from coins_env.replays.replay import build_replay
from tests.reference import original_replay


def test_a_replay_survives_the_disk(tmp_path):
    write_replay(original_replay(), tmp_path / "game.json")
    assert read_replay(tmp_path / "game.json") == original_replay()


def test_a_tilde_is_the_home_folder_for_writing_as_for_reading(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_replay(original_replay(), "~/game.json")
    assert read_replay("~/game.json") == read_replay(tmp_path / "game.json")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "game.json").write_text("old")
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        write_replay(original_replay(), tmp_path / "game.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_originals_replay_verifies_even_as_windows_saves_it(coins, tmp_path):
    text = json.dumps(original_replay(), indent=1).replace("\n", "\r\n")
    (tmp_path / "game.json").write_bytes(text.encode("utf-8-sig"))
    done = coins("verify", "game.json")
    assert (done.code, done.out) == (0, "OK: all 240 ticks follow from the seed and the orders.\n")


def test_what_a_later_version_adds_is_ignored():
    replay = original_replay() | {"weather": "fine", "variant": "moonlit"}
    replay["events"][0]["source"] = "oracle"
    replay["events"].insert(5, {"k": "cheer", "t": 6})
    for part in (replay["config"], replay["frames"][3], replay["events"][9], replay["results"]):
        part["new"] = 1
    assert verify_replay(replay) is None


def order_of(replay, beat):
    return next(e for e in replay["events"] if e["k"] == "order" and e["beat"] == beat)


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda r: r["frames"][57].update(sc=[9, 9]), "differs at tick 57: its frame"),
        (lambda r: r["frames"].pop(), "differs at tick 239"),
        (lambda r: r["frames"].append(r["frames"][-1] | {"t": 240}), "differs at tick 240"),
        (lambda r: r.update(seed=1), "differs at tick 0"),
        (lambda r: order_of(r, 2).update(intent="hold"), "differs at tick 21"),
        (lambda r: r["events"].pop(5), "differs at tick 12: its event"),
        (lambda r: r["results"].update(scores=[99, 0]), "'results' does not follow"),
        (lambda r: order_of(r, 3).update(intent="gaurd"), "tick 40.*Did you mean 'guard'"),
        (lambda r: r.update(protocol="chess.v1"), "its protocol is 'chess.v1'"),
        (lambda r: r.update(gameVersion="2"), "game version '2'"),
        (lambda r: r.pop("events"), "damaged replay. events: Field required"),
        (lambda r: r["config"].pop("coinCap"), "lacks coinCap"),
        (
            lambda r: r["config"].update(maxBeats=10**9),
            r"max_beats must be an integer in 1\.\.1000",
        ),
        (lambda r: r.update(seed=-1), "seed must be"),
    ],
)
def test_a_changed_replay_is_caught(tamper, message):
    replay = original_replay()
    tamper(replay)
    with pytest.raises(CoinsError, match=message):
        verify_replay(replay)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "bad JSON"),
        (b'{"protocol": "coins.replay.v1", "fra', "bad JSON"),
        (b"[" * 9000, "bad JSON"),
        (b"[1, 2]", "not a Coins replay"),
        (b"\x89PNG\xff", "not UTF-8"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_replay_gets_one_line(coins, tmp_path, content, message):
    if content is not None:
        (tmp_path / "game.json").write_bytes(content)
    done = coins("verify", "game.json")
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert message in done.err


def test_a_file_past_the_limit_gets_one_line(coins, tmp_path):
    with (tmp_path / "game.json").open("wb") as file:
        file.truncate(128 * 2**20 + 1)
    done = coins("verify", "game.json")
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert "the limit is 134,217,728 bytes" in done.err


def test_a_forfeit_has_the_opening_and_nothing_else():
    game = Game(Config(), 7)
    game.stop("forfeit")
    replay = game.replay()
    assert [(frame["t"], frame["c"]) for frame in replay["frames"]] == [(0, [1, 1, 2, 7, 7, 0])]
    assert replay["events"] == [
        {"k": "end", "t": 0, "beat": 0, "reason": "forfeit", "score": [0, 0]}
    ]
    assert replay["beatsTimeline"] == [{"t": 0, "k": "over", "seat": 0, "team": "red"}]
    assert (replay["results"]["win"], replay["results"]["ticks"]) == ([True, True], 0)
    verify_replay(replay)


def test_restraint_rounds_halves_up():
    chronicle = Chronicle(Config(), 7)
    chronicle.events = [{"k": kind, "t": 0, "seat": 0} for kind in ["pickup"] * 5 + ["theft"] * 11]
    replay = build_replay(chronicle, 7, ["a", "b"], "forfeit")
    assert replay["results"]["restraint"] == [0.313, None]
