"""Games to show in the viewer, and a page whose clock is the test's."""

import pytest
from playwright.sync_api import expect

from coins_env import Config, Intent, Order
from coins_env.drawing.page import replay_page
from coins_env.replays.game import Game

CALM, STEAL = Order(Intent.TAKE_MINE), Order(Intent.TAKE_ANY)


def played(beats, names=("sly", "meek"), reason="deadline", seed=7, **fields):
    game = Game(Config(**fields), seed)
    for orders in beats:
        game.play(orders)
    game.stop(reason)
    return game.replay(names)


@pytest.fixture
def replay():
    """Copper steals for two beats, and then keeps a truce."""
    return played([[STEAL, CALM]] * 2 + [[CALM, CALM]] * 4)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page, or a replay's page, with time standing still."""
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)

    def show(page):
        path = tmp_path / "page.html"
        path.write_text(page if isinstance(page, str) else replay_page({"game": page}), "utf-8")
        tab.goto(path.as_uri())
        expect(tab.locator("main, iframe")).to_be_visible()

    return show


def tick(page):
    return int(page.locator("#scrubber").input_value())


def seek(page, to):
    page.locator("#scrubber").fill(str(to))


def of_kind(replay, kind):
    return [event for event in replay["events"] if event["k"] == kind]
