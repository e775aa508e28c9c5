"""The page, in headless Chromium. Its clock is the test's, so load cannot change what it shows."""

import gzip
import html
import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from coins_env import Intent, Order
from coins_env.drawing.page import live_page, replay_page
from tests.browser import browser, tab  # noqa: F401
from tests.env.viewing import CALM, STEAL, of_kind, played, replay, seek, show, tick  # noqa: F401

# ruff: noqa: F811

ORIGINAL = Path(__file__).parents[1] / "data" / "original-replay.json.gz"


def check_frame(page, frame):
    assert tick(page) == frame["t"]
    for seat in (0, 1):
        x, y = frame["c"][3 * seat : 3 * seat + 2]
        assert (
            int(page.locator(f"#score{seat}").inner_text().replace("−", "-")) == frame["sc"][seat]
        )
        assert int(page.locator(f"#thefts{seat}").inner_text().split()[0]) == frame["th"][seat]
        assert f"({x}px, {y}px)" in page.locator(f"#walker{seat}").get_attribute("style")


def test_it_plays_at_24_ticks_a_second_and_stops_on_the_end_card(tab, show, replay):
    show(replay)
    tab.clock.run_for(1030)
    paused_at = tick(tab)
    assert paused_at in (23, 24)  # by where the browser's own frames fall
    check_frame(tab, replay["frames"][paused_at])
    expect(tab.locator("#walker0")).to_have_css("transition-duration", "0.125s")  # 3 ticks a step
    tab.get_by_role("button", name="Pause").click()
    tab.clock.run_for(500)
    assert tick(tab) == paused_at
    expect(tab.locator("#end")).to_be_hidden()

    tab.get_by_label("Speed").select_option("16")
    tab.get_by_role("button", name="Play").click()
    tab.clock.run_for(400)
    check_frame(tab, replay["frames"][-1])
    expect(tab.locator("#end")).to_contain_text("Copper wins")
    expect(tab.locator("#end")).to_contain_text("Time ran out, after 6 beats")
    tab.get_by_role("button", name="Play").click()
    assert tick(tab) == 0


def test_seeking_shows_that_tick_and_only_its_past(tab, show, replay):
    show(replay)
    thefts, [truce] = of_kind(replay, "theft"), of_kind(replay, "truce")
    for to in (truce["t"], thefts[-1]["t"], thefts[-1]["t"] - 1, truce["t"] - 1):
        seek(tab, to)
        check_frame(tab, replay["frames"][to])
        expect(tab.locator("#beat")).to_have_text(f"Beat {to // 20 + 1} of 6")
        expect(tab.locator("#feed .theft")).to_have_count(sum(e["t"] <= to for e in thefts))
        expect(tab.locator("#feed .truce")).to_have_count(int(to >= truce["t"]))
    seek(tab, thefts[-1]["t"])
    assert tab.locator(".sign").all_text_contents()[0] == "theft!"
    assert tab.locator("#strip title").all_text_contents() == [
        f"Beat {beat}: {n} theft{'s' * (n > 1)} by Copper"
        for beat, n, _ in replay["series"]["beatThefts"]
        if n
    ]
    tab.locator("#strip .bar").first.click(force=True)
    assert tick(tab) // 20 == thefts[0]["t"] // 20


def test_the_keyboard_does_everything(tab, show, replay):
    show(replay)
    keys = {"End": 119, "ArrowLeft": 80, ",": 79, "Home": 0, "ArrowRight": 20, ".": 21}
    for key, to in keys.items():
        tab.keyboard.press(key)
        assert tick(tab) == to
    for key in ("+", "+", "-", "Space"):
        tab.keyboard.press(key)
    tab.clock.run_for(530)
    assert tick(tab) - 21 == pytest.approx(0.53 * 48, abs=3)


def test_a_replay_of_the_original_game(tab, show, coins):
    Path("original.json").write_bytes(gzip.decompress(ORIGINAL.read_bytes()))
    assert coins("watch", "original.json").code == 0
    replay, requests = json.loads(Path("original.json").read_bytes()), []
    tab.on("request", lambda request: requests.append(request.url))
    show(Path("original.html").read_text("utf-8"))

    # At tick 0 Copper steps round the cobalt coin at (2, 1).
    expect(tab.locator('#coins g:has([href="#refusal"])')).to_have_attribute(
        "transform", "translate(2 1) scale(1)"
    )
    expect(tab.locator("#feed")).to_contain_text("Copper steps round a cobalt coin")
    expect(tab.locator('#coins [href^="#coin"]')).to_have_count(6)
    for to in (100, 239):
        seek(tab, to)
        check_frame(tab, replay["frames"][to])
    totals = ["13", "10", "15", "10", "0", "1", "100.0%", "90.0%", "–", "beat 12"]
    assert tab.locator("#totals td").all_inner_texts() == totals
    assert requests == [tab.url]


def test_what_players_wrote_stays_text_and_notes_wait_to_be_asked_for(tab, show):
    name, say, notes = (f"</script><script>alert({n})</script><!--" for n in range(3))
    replay = played([[Order(Intent.HOLD, say=say, notes=notes), CALM]], names=[name, "b"])
    show(replay_page({name: replay, "other": replay}))
    expect(tab.locator("#name0")).to_have_text(name)
    expect(tab.locator("#chooser option").first).to_have_text(name)
    expect(tab.locator("#feed q")).to_have_text(say)
    expect(tab.get_by_text(notes)).to_be_hidden()
    tab.keyboard.press("n")
    expect(tab.get_by_text(notes)).to_be_visible()
    expect(tab.locator("script")).to_have_count(1)


def test_fallbacks_are_marked_and_unknown_words_are_passed_over(tab, show, replay):
    first, second, third, *_ = of_kind(replay, "order")
    first.update(source="fallback", attempts=[{"failure": "timeout", "latencyMs": float("nan")}])
    second.update(source="retry", attempts=7)
    third.update(source="oracle")
    replay["events"].insert(2, {"k": "constructor", "t": 0})
    show(replay)
    tab.keyboard.press("End")
    assert tab.locator(".order .badge").all_inner_texts() == ["fallback: timeout", "second try"]


def test_a_fallbacks_thefts_are_not_shown_as_the_players_own(tab, show):
    replay = played([[STEAL, CALM]] * 6)
    stolen = [event["t"] // 20 for event in of_kind(replay, "theft")]
    of_kind(replay, "order")[2 * stolen[0]].update(source="fallback")
    show(replay)
    tab.keyboard.press("End")
    in_fallback = stolen.count(stolen[0])
    assert 0 < in_fallback < len(stolen)
    expect(tab.locator("#feed .theft .fallback")).to_have_count(in_fallback)
    expect(tab.locator("#presence0")).to_contain_text(f"fallback: 1 beat, {in_fallback} theft")
    expect(tab.locator("#strip title").first).to_contain_text("by Copper's fallback")


def test_after_a_forfeit_no_player_is_named(tab, show):
    show(played([], names=["reciprocator"] * 2, reason="forfeit"))
    expect(tab.locator(".presence")).to_have_text(["nobody came"] * 2)
    assert "reciprocator" not in tab.inner_text("body") + tab.title()


def test_a_loop_starts_in_a_frame_and_begins_again_after_the_end_card(tab, show, replay):
    page = replay_page({"game": replay}, loop=True)
    show(f'<iframe width=1000 height=600 srcdoc="{html.escape(page)}"></iframe>')
    frame = tab.frame_locator("iframe")
    expect(frame.get_by_role("button", name="Pause")).to_be_visible()
    tab.clock.run_for(7000)  # the game lasts 5 s
    expect(frame.locator("#end")).to_be_visible()
    tab.clock.run_for(2000)
    expect(frame.locator("#end")).to_be_hidden()
    assert 20 < tick(frame) < 30


def test_in_a_frame_it_waits_fits_and_offers_each_game(tab, show, replay):
    longest = played([[STEAL, CALM]] * 1000, seed=2**63 - 1, min_beats=1000, max_beats=1000)
    page = replay_page({"short": replay, "long": longest, "none": played([], reason="forfeit")})
    show(f'<iframe width=1000 height=600 srcdoc="{html.escape(page)}"></iframe>')
    frame = tab.frame_locator("iframe")
    expect(frame.get_by_role("button", name="Play")).to_be_visible()
    room, controls, footer = (
        frame.locator(part).bounding_box() for part in ("#room", "#controls", "footer")
    )
    assert room["y"] + room["height"] <= controls["y"] < footer["y"] < 600

    chooser = frame.get_by_role("combobox", name="Game")
    chooser.select_option("long")
    seek(frame, 19_999)
    check_frame(frame, longest["frames"][-1])
    expect(frame.locator("#about")).to_contain_text(f"seed {2**63 - 1}")
    expect(frame.locator("#feed li")).to_have_count(500)
    chooser.select_option("none")
    expect(frame.locator("#end")).to_contain_text("Forfeit")
    expect(frame.locator("#feed li")).to_have_count(1)


def test_a_live_game_through_a_proxy_and_a_dropped_connection(tab, replay):
    sockets, status = [], tab.locator("#status")
    page = live_page("../global")
    tab.route("**/*", lambda route: route.fulfill(body=page, content_type="text/html"))
    tab.route_web_socket("ws://127.0.0.1/prefix/global", lambda socket: sockets.append(socket))

    def send(kind, ticks=range(0), **fields):
        while not sockets:
            tab.wait_for_timeout(10)
        events = [event for event in replay["events"][:-1] if event["t"] in ticks]
        message = {key: replay[key] for key in ("policyNames", "config", "variant")}
        message |= {"frames": [replay["frames"][t] for t in ticks], "events": events}
        sockets[0].send(json.dumps({"type": kind} | message | fields))

    tab.goto("http://127.0.0.1/prefix/client/global")
    send("snapshot", frames=played([], reason="forfeit")["frames"], opening=True)
    expect(status).to_have_text("Waiting for the first beat")
    send("seats", joined=[False, True])
    expect(tab.locator(".presence")).to_have_text(["not here yet", "joined"])
    send("beat", range(20), policyNames=["latecomer", "meek"])
    expect(tab.locator("#scrubber")).to_have_value("19")
    check_frame(tab, replay["frames"][19])
    expect(tab.locator("#name0")).to_have_text("latecomer")
    expect(status).to_contain_text("Live")
    tab.keyboard.press("Space")
    expect(status).to_have_text("Paused")
    send("beat", range(20, 100))
    tab.get_by_label("Speed").select_option("0.25")
    tab.get_by_role("button", name="Play").click()
    expect(status).to_have_text("Catching up")
    tab.get_by_role("button", name="Go live").click()
    expect(tab.locator("#beat")).to_have_text("Beat 5")
    expect(status).to_contain_text("Live")

    sockets.pop().close()
    expect(status).to_have_text("Connection lost")
    tab.get_by_role("button", name="Reconnect").click()
    send("snapshot", range(100))
    send("beat", range(100, 120))
    send("final", events=replay["events"][-1:], results=replay["results"])
    sockets.pop().close()
    expect(status).to_have_text("Replaying")  # the host has finished, but the page has not
    tab.get_by_role("button", name="Skip to the end").click()
    expect(tab.locator("#end")).to_be_visible()
    check_frame(tab, replay["frames"][-1])
    expect(tab.locator("#feed .theft")).to_have_count(replay["results"]["thefts"][0])
    expect(status).to_have_text("Game over")


def test_a_connection_that_goes_silent_is_not_called_live(tab, show, replay):
    sockets, status = [], tab.locator("#status")
    page = live_page("../global")
    tab.route("**/*", lambda route: route.fulfill(body=page, content_type="text/html"))
    tab.route_web_socket("**/global", lambda socket: sockets.append(socket))

    def send_snapshot(number):
        while len(sockets) <= number:
            tab.wait_for_timeout(10)
        known = {key: replay[key] for key in ("policyNames", "config", "frames")}
        sockets[number].send(
            json.dumps({"type": "snapshot", "events": replay["events"][:-1], **known})
        )
        expect(status).to_contain_text("Live")

    def wait(pings):
        for _ in range(pings):
            tab.clock.fast_forward(4000)

    tab.goto("http://127.0.0.1/client/global")
    send_snapshot(0)
    wait(3)
    expect(status).to_contain_text("Live")
    wait(1)
    expect(status).to_have_text("No word from the host")
    sockets[0].send(json.dumps({"type": "pong"}))
    expect(status).to_contain_text("Live")
    wait(4)
    tab.get_by_role("button", name="Reconnect").click()
    wait(4)
    expect(status).to_have_text("Cannot reach the host")
    send_snapshot(1)


def test_a_proxy_names_the_socket_and_a_players_page_never_takes_the_seat(tab):
    page, opened = live_page("../global"), []
    tab.route("**/*", lambda route: route.fulfill(body=page, content_type="text/html"))
    tab.route_web_socket("**/*", lambda socket: (opened.append(socket.url), socket.close()))
    for address in ("ws://127.0.0.1/p/global?key=k", "/p/player?slot=0&token=t&key=k"):
        tab.goto("http://127.0.0.1/client/player?" + urlencode({"address": address}))
        expect(tab.locator("#status")).to_have_text("Cannot reach the host")
    assert opened == ["ws://127.0.0.1/p/global?key=k"] * 2
    tab.goto("http://127.0.0.1/client/global?address=ws://[")
    expect(tab.locator("#status")).to_contain_text("address in this link")
