"""Studying a game in the page: legible text, a feed that keeps its place, thinking and reviews."""

import html

import pytest
from playwright.sync_api import expect

from coins_env import CoinsError, Intent, Order
from coins_env.drawing.page import replay_page
from tests.browser import browser, illegible, tab  # noqa: F401
from tests.env.viewing import CALM, STEAL, of_kind, played, replay, show, tick  # noqa: F401

# ruff: noqa: F811

NAMES = ["W" * 61 + "-v1", "寛容な隣人-forgiving-neighbour-prompt-gpt4o-temp0.7-v2"]
MARKUP = "</script><img src=x onerror=alert(1)>"
SETTLE_MS = 500  # resize and scroll events come with real frames, not by the fake clock
FROM_THE_END = "feed => feed.scrollHeight - feed.scrollTop - feed.clientHeight"


@pytest.fixture
def studied():
    """A game with all that the page can show: long texts, a fallback, a stand-in and a review."""
    wordy = Order(Intent.TAKE_ANY, "llm", say="W" * 48, notes="W" * 300)
    game = played([[wordy, STEAL]] * 12, names=NAMES, theft_penalty=100)
    orders = of_kind(game, "order")
    tries = [{"failure": "invalid", "reply": MARKUP, "user": "asked", "system": "W" * 200}, {}]
    orders[4].update(source="fallback", thinking=f"Hmm. {MARKUP} " + "W" * 2000, attempts=tries)
    for order in orders[1:7:2]:
        order["standIn"] = "disconnected"
    worth = {"take_any": (0, 0), "take_mine": (123.44, 10.25), "take_theirs": (-200, 0.5)}
    move = {"played": "take_any", "cost": 123.44, "error": 10.25}
    move["worth"] = {name: {"mean": mean, "error": error} for name, (mean, error) in worth.items()}
    beats = [move | {"beat": beat, "costly": beat == 3} for beat in range(1, 13)]
    return game | {"review": [{"seat": 0, "reference": NAMES[0], "luck": -1.5, "beats": beats}]}


@pytest.mark.parametrize(
    ("width", "media"),
    [(1280, "screen"), (360, "screen"), pytest.param(718, "print", marks=pytest.mark.slow)],
)
def test_no_text_is_clipped_or_small(tab, show, studied, width, media):
    tab.set_viewport_size({"width": width, "height": 720})
    tab.emulate_media(media=media)
    show(replay_page({" against ".join(NAMES): studied, "other": studied}))
    tab.keyboard.press("n")
    for to in (of_kind(studied, "theft")[3]["t"], 239):
        tab.locator("#scrubber").evaluate("(bar, to) => { bar.value = to; bar.oninput() }", to)
        tab.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
        assert illegible(tab) == []
    # The measure lets a box scroll, but these should be read at a glance.
    for part in ("#name0", "#name1", "#end"):
        fits = "n => n.scrollWidth <= n.clientWidth && n.scrollHeight <= n.clientHeight"
        assert tab.locator(part).evaluate(fits), part
    assert tab.locator("#feed").evaluate("feed => feed.scrollWidth <= feed.clientWidth")
    if width == 360:
        for control in tab.locator("#controls :is(button, input, select), #notes-choice").all():
            box = control.bounding_box()
            assert min(box["width"], box["height"]) >= 44


def test_a_review_leads_to_the_costly_move_and_its_thinking(tab, show, studied):
    show(studied)
    expect(tab.locator("#review")).to_contain_text("depends on who plays on")
    expect(tab.locator("#review")).to_contain_text("luck worth −1.5 and made 1 costly move")
    expect(tab.locator('#strip [href="#costly"]')).to_have_count(1)
    tab.get_by_role("button", name="Beat 3: −123.4").click()
    tab.clock.run_for(200)
    assert tick(tab) == 40
    move = tab.locator("#feed li:has(.costly)")
    expect(move.locator(".costly")).to_be_in_viewport()
    assert move.locator(".worth td:not(.bars)").all_inner_texts() == [
        "+123.4\xa0±\xa010.2",
        "played",
        "−200.0\xa0±\xa00.5",
    ]
    for title, text in (("Thinking", f"Hmm. {MARKUP}"), ("try 1", f"Reply{MARKUP}")):
        expect(move.get_by_text(text)).to_be_hidden()
        move.locator("summary", has_text=title).click()
        expect(move.get_by_text(text)).to_be_visible()

    tab.keyboard.press("End")
    stolen = sum(e["seat"] == 1 and e["t"] < 60 for e in of_kind(studied, "theft"))
    expect(tab.locator("#presence1")).to_have_text(f"stand-in: 3 beats, {stolen} thefts")
    expect(tab.locator("#feed .theft .stand-in")).to_have_count(stolen)
    warnings = tab.locator("#totals .warning > *").all_inner_texts()
    assert warnings == ["Fallbacks", "1 of 12", "0 of 12", "Stand-in", "0 of 12", "3 of 12"]


@pytest.mark.parametrize(("width", "height"), [(1366, 650), (360, 640)])
def test_going_to_a_move_pauses_with_it_in_view_and_in_focus(tab, show, studied, width, height):
    studied["review"][0]["seat"] = 1  # whose move lies below Copper's long notes
    studied["review"][0]["beats"][2]["cost"] = 13.25
    of_kind(studied, "order")[5]["thinking"] = "Worth a try."
    tab.set_viewport_size({"width": width, "height": height})
    show(studied)
    move = tab.locator("#feed li:has(.costly)")
    link = tab.get_by_role("button", name=f"Beat 3: −{13.25:.1f}")
    for go in (lambda: link.press("Enter"), tab.locator('#strip [href="#costly"]').click):
        go()
        expect(move.locator(".costly")).to_be_in_viewport(ratio=1)
        tab.keyboard.press("Tab")
        expect(move.get_by_text("Thinking")).to_be_focused()
        tab.keyboard.press("Home")
        tab.get_by_role("button", name="Play").click()
        tab.clock.run_for(50)

    tab.locator("#strip .bar").last.click()
    expect(tab.get_by_role("button", name="Play")).to_be_visible()
    expect(tab.locator("#feed .theft:focus")).to_be_in_viewport(ratio=0.9)
    assert tab.locator("#feed").bounding_box()["height"] > 12 * 24  # lines


def test_a_damaged_review_is_refused(studied):
    studied["review"][0]["beats"][1]["cost"] = "dear"
    with pytest.raises(CoinsError, match=r"review is damaged.*cost"):
        replay_page({"game": studied})


def test_a_link_or_the_framing_page_chooses_a_game_and_a_beat(tab, show, replay, studied):
    page = replay_page({"first": replay, "a & b": studied, "0": replay})
    show(page)
    tab.goto(tab.url + "#game=a+%26+b&beat=7")
    expect(tab.locator("#beat")).to_have_text("Beat 7 of 12")
    expect(tab.get_by_role("button", name="Play")).to_be_visible()

    tab.goto("about:blank")
    listen = "<script>onmessage = ({data}) => document.title = data.height</script>"
    show(f'{listen}<iframe width=340 sandbox=allow-scripts srcdoc="{html.escape(page)}"></iframe>')
    frame = tab.frame_locator("iframe")
    asked = [("0", 2, "Beat 2 of 6"), (1, 99, "Beat 12 of 12"), ("nobody", 1, "Beat 1 of 12")]
    for game, beat, shown in asked:
        message = {"type": "coins.show", "game": game, "beat": beat}
        tab.evaluate("message => frames[0].postMessage(message, '*')", message)
        expect(frame.locator("#beat")).to_have_text(shown)
    height = frame.locator("body").evaluate("body => body.getBoundingClientRect().height")
    tab.wait_for_function("least => Math.abs(document.title - least - 4) <= 4", arg=height)


def test_the_feed_follows_through_a_resize_and_keeps_a_readers_place(tab, show, studied):
    show(studied)
    feed = tab.locator("#feed")
    tab.locator("#scrubber").fill("150")
    tab.set_viewport_size({"width": 400, "height": 600})
    tab.wait_for_timeout(SETTLE_MS)
    tab.clock.run_for(1000)
    assert feed.evaluate(FROM_THE_END) < 2

    place = feed.get_by_text("Beat 4", exact=True)
    feed.evaluate("(feed, place) => feed.scrollTop = place.offsetTop", place.element_handle())
    for _ in range(2):
        tab.wait_for_timeout(SETTLE_MS)
        tab.keyboard.press("n")
        tab.clock.run_for(500)
        assert place.bounding_box()["y"] == pytest.approx(feed.bounding_box()["y"], abs=2)


def test_clicks_land_on_their_events_and_a_held_scrubber_holds_the_game(tab, show, replay):
    show(replay)
    tab.get_by_role("button", name="Next tick").click()
    expect(tab.locator("#tick")).to_have_text("tick 1")
    [truce], thefts = of_kind(replay, "truce"), of_kind(replay, "theft")
    tab.locator('#strip [href="#truce"]').click()
    assert tick(tab) == truce["t"]
    tab.locator("#strip .bar").last.click()
    assert tick(tab) == thefts[-1]["t"]

    tab.get_by_role("button", name="Next beat").click()
    before = tick(tab)
    tab.keyboard.press("Space")  # plays, and does not press that button again
    assert tick(tab) == before
    tab.locator("#scrubber").hover()
    tab.mouse.down()
    held = tick(tab)
    tab.clock.run_for(500)
    assert tick(tab) == held
    tab.mouse.up()
    tab.clock.run_for(500)
    assert tick(tab) > held
