"""Text, images, the window, and the files that `coins watch` writes."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from coins_env import Config, Intent, Order, parallel_env
from coins_env.arena import PAINT
from coins_env.drawing import ansi, gif, sprites, window
from coins_env.drawing.picture import Painter
from coins_env.replays.game import Game
from coins_env.replays.replay_file import write_replay

ORIGINAL = Path(__file__).parents[1] / "data" / "original-replay.json.gz"
NAMES = ["Copper", "Cobalt"]
BOTH_STEAL = {"player_0": Intent.TAKE_ANY, "player_1": Intent.TAKE_ANY}


def played(beats, say="", names=NAMES, **fields):
    game = Game(Config(min_beats=1000, max_beats=1000, **fields), 7)
    for _ in range(beats):
        game.play([Order(Intent.TAKE_ANY, say=say)] * 2)
    game.stop("deadline" if beats else "forfeit")
    return game.replay(names)


def walk(*columns, events=(), coins=()):
    """A painter of Copper passing through these columns of the top row, a tick in each."""
    frames = [
        {"t": t, "c": [x, 1, 1, 7, 7, 0], "k": list(coins), "sc": [0, 0], "th": [0, 0]}
        for t, x in enumerate(columns)
    ]
    return Painter(Config(), frames, events, NAMES)


def copper_column(image):
    """Where the copper paint in the room lies, in cells."""
    room = np.array(image)[22:372, 209:559]
    return np.nonzero((room == ImageColor.getrgb(PAINT[0])).all(-1))[1].mean() / 50 + 0.5


def test_the_text_tells_everything_apart_without_colour():
    frame = {"c": [2, 1, 1, 7, 6, -1], "k": [4, 1, 0, 1, 3, 1], "sc": [5, -2], "th": [3, 0]}
    assert ansi.draw(frame, ["sly\x1b[2J", "Cobalt"], 4).plain.splitlines() == [
        "+---------------------+",
        "| . (>) .  o  .  .  . |  After beat 4",
        "| .  .  .  .  .  .  . |",
        "| #  .  .  .  .  .  . |  (>) Copper (sly [2J)",
        "| .  .  .  .  .  .  . |   o  score 5, thefts 3",
        "| .  .  .  .  .  .  . |",
        "| .  .  .  .  .  . [?]|  [?] Cobalt",
        "| .  .  .  .  .  .  . |   #  score -2, thefts 0",
        "+---------------------+",
    ]


def test_a_cog_glides_evenly_to_its_cell_unless_it_is_settled():
    painter = walk(1, 2, 2, 2, 3)
    columns = [copper_column(painter.paint(tick)) for tick in range(5)]
    assert columns == pytest.approx([1, 4 / 3, 5 / 3, 2, 7 / 3], abs=0.05)
    assert copper_column(painter.paint(4, settled=True)) == pytest.approx(3, abs=0.05)


def test_a_refused_coin_is_marked_for_a_while():
    blocked = {"k": "blocked", "t": 1, "seat": 0, "x": 2, "y": 1, "why": "restraint"}
    plain, marked = (walk(*[1] * 20, events=e, coins=[2, 1, 1]) for e in ([], [blocked]))
    assert [plain.paint(t) != marked.paint(t) for t in (0, 1, 10, 19)] == [False, True, True, False]


@pytest.mark.parametrize("sprite", [sprites.coin, lambda seat: sprites.cog(seat, 0)])
def test_the_seats_differ_in_outline(sprite):
    copper, cobalt = (np.array(sprite(seat))[..., 3] > 127 for seat in (0, 1))
    assert (copper ^ cobalt).sum() > 0.1 * copper.sum()


def test_long_text_is_wrapped_and_cut():
    assert sprites.wrap("one two three", 14, 60, 4) == ("one two", "three")
    first, second = sprites.wrap("W" * 300, 14, 60, 2)
    assert set(first) == {"W"}
    assert second.endswith("...")


def test_names_that_differ_at_the_end_are_drawn_differently():
    assert sprites.fit_name("greedy", 160) == (("greedy",), 15)
    assert "".join(sprites.fit_name("forgiving-neighbour-prompt-v1", 160)[0]).endswith("prompt-v1")
    (head, tail), _ = sprites.fit_name("start-" + "W" * 300 + "-v2", 160)
    assert (head[:6], tail[:3], tail[-3:]) == ("start-", "...", "-v2")


def test_rgb_array_follows_the_game():
    game = parallel_env(render_mode="rgb_array")
    game.reset(seed=7)
    opening = game.render()
    game.step(BOTH_STEAL)
    assert (opening.shape, opening.dtype) == ((464, 768, 3), np.uint8)
    assert (game.render() != opening).any()


def test_the_window_shows_the_game_and_may_be_closed_in_the_middle():
    pygame = window._pygame()
    game = parallel_env(render_mode="human", ticks_per_beat=3)
    twin = parallel_env(render_mode="rgb_array", ticks_per_beat=3)
    for each in (game, twin):
        each.reset(seed=7)
        each.step(BOTH_STEAL)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert (shown == twin.render()).all()
    assert not pygame.mixer.get_init()

    pygame.event.post(pygame.event.Event(pygame.QUIT))
    for _ in range(2):
        game.step(BOTH_STEAL)
        assert not pygame.display.get_init()
    game.close()
    game.reset(seed=7)
    assert pygame.display.get_surface()
    game.close()


def test_a_gif_keeps_24_ticks_a_second_and_the_games_colours(coins):
    replay = played(1, "é漢\n\U0001f600", ["x" * 500, ""], ticks_per_beat=49, step_cooldown_ticks=1)
    write_replay(replay, "game.json")
    assert coins("watch", "game.json", "--out", "game.GIF").code == 0
    with Image.open("game.GIF") as image:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
        image.seek(image.n_frames - 1)
        last = np.array(image.convert("RGB"), int)
    assert sum(delays) == 2000 + gif.END_CARD_MS
    assert min(delays) == 40
    painter = Painter(
        Config.from_json(replay["config"]), replay["frames"], replay["events"], ["x" * 500, ""]
    )
    assert abs(last - np.array(painter.paint(48))).mean() < 2


def test_a_forfeit_makes_a_gif_of_one_picture(coins):
    write_replay(played(0), "game.json")
    assert coins("watch", "game.json", "--out", "game.gif").code == 0
    with Image.open("game.gif") as image:
        assert image.n_frames == 1


def test_the_page_goes_beside_the_replay_even_one_saved_by_an_editor(coins):
    text = json.dumps(json.loads(gzip.decompress(ORIGINAL.read_bytes())), indent=1)
    Path("league.json").write_text(text, "utf-8-sig", newline="\r\n")
    result = coins("watch", "league.json")
    assert Path("league.html").resolve().as_uri() in result.out
    assert Path("league.html").read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("damage", "out", "message"),
    [
        (lambda r: r["frames"][5].pop("c"), "old.html", "differs at tick 5"),
        (lambda r: r["results"].pop("scores"), "old.html", "'results' does not follow"),
        (lambda r: r.pop("events"), "old.gif", "damaged replay"),
        (lambda r: r.update(frames=r["frames"] * 61), "old.gif", "at most 1,200 ticks"),
        (lambda r: None, "game.mp4", "must end in .html or .gif"),
        (lambda r: None, "missing/game.html", "folder is missing"),
        (lambda r: None, "game.json", "the replay itself"),
        (lambda r: None, "link.html", "the replay itself"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(coins, damage, out, message):
    replay = played(1)
    damage(replay)
    write_replay(replay, "game.json")
    Path("link.html").symlink_to("game.json")
    for name in ("old.html", "old.gif"):
        Path(name).write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = coins("watch", "game.json", "--out", out)
    assert result.code == 1
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
