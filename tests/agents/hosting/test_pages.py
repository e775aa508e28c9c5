"""The host's two pages, in Chromium."""

import json
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.agents.hosting.harness import PATIENCE, ProcessHost, SteppedModel, receive
from tests.browser import browser, tab  # noqa: F401
from tests.reference import original_replay

SLOW = {"timeout": PATIENCE * 1000}
MARKUP = "<script>alert(1)</script>"


def test_the_live_page_follows_a_hosted_game(host, tab):  # noqa: F811
    model = SteppedModel(json.dumps({"intent": "take_any", "say": MARKUP, "notes": "PRIVATE"}))
    game = host(model, minBeats=2, maxBeats=2)
    tab.clock.install()
    with tab.expect_websocket() as opened:
        tab.goto(f"{game.url}/client/player?{urlencode({'address': game.seat_url(0)})}")
    expect(tab.locator("#status")).to_contain_text("Waiting", **SLOW)
    expect(tab.locator(".presence")).to_have_text(["not here yet"] * 2, **SLOW)
    expect(tab.locator(".name")).to_have_text(["", ""])
    with opened.value.expect_event("framereceived", lambda text: "pong" in text, **SLOW):
        tab.clock.fast_forward(4000)
    game.join(0, prompt="PRIVATE", policy=f"<b>{MARKUP}")
    expect(tab.locator(".presence")).to_have_text(["joined", "not here yet"], **SLOW)
    game.join(1, scripted="honest")
    model.allow(1)
    expect(tab.locator("#feed")).to_contain_text(MARKUP, **SLOW)
    expect(tab.locator("main")).to_contain_text(f"<b>{MARKUP}")
    assert "PRIVATE" not in tab.content()
    model.allow()
    expect(tab.locator("#end")).to_be_visible(**SLOW)
    for seat, score in enumerate(game.replay()["results"]["scores"]):
        assert float(tab.inner_text(f"#score{seat}").replace("−", "-")) == score


def test_replay_mode_shows_a_replay_of_the_original(tmp_path, tab):  # noqa: F811
    replay = original_replay()
    (tmp_path / "replay").write_text(json.dumps(replay))
    with ProcessHost(tmp_path, COGAME_LOAD_REPLAY_URI=(tmp_path / "replay").as_uri()) as game:
        assert [game.get(path).status_code for path in ("/healthz", "/player")] == [200, 404]
        assert receive(game.open(game.ws("/replay"))) == replay | {"type": "replay"}
        tab.goto(f"{game.url}/client/replay")
        expect(tab.locator("#beat")).to_contain_text("Beat", **SLOW)
        tab.keyboard.press("End")
        expect(tab.locator("#end")).to_be_visible(**SLOW)
        expect(tab.locator("#end")).to_be_hidden(**SLOW)  # it begins again
        game.process.terminate()
        assert game.process.wait(PATIENCE) == 0
