"""The measure of drawn text finds each kind of fault, and passes what a reader can read."""

import pytest

from tests.browser import browser, illegible, tab  # noqa: F401

WIDE = "white-space: nowrap; width: 40px"
SCROLLS = f'<p style="{WIDE}; overflow: auto">a name that is long</p>'
FAULTS = {
    '<p style="font-size: 10px">small</p>': "10.0 px: small",
    '<p style="font-size: 16px; transform: scale(.5)">shrunk</p>': "8.0 px: shrunk",
    '<svg width=100 viewBox="0 0 400 99"><text y=50 font-size=20>key</text></svg>': "5.0 px: key",
    "<svg width=30 height=40><text y=20>runs off</text></svg>": "clipped: runs off",
    f'<p style="{WIDE}; overflow: hidden">not resolved</p>': "clipped: not resolved",
    '<p style="height: 20px; overflow: hidden">one<br>two</p>': "clipped: two",
    '<p style="margin-left: 1250px">sideways</p>': "clipped: sideways",
    '<select style="width: 60px"><option>a long choice</select>': "clipped: a long choice",
    "<svg><text y=20>tie</text><text x=3 y=21>tied</text></svg>": 'overlaps "tied": tie',
    """<iframe sandbox srcdoc='<p style="font-size: 9px">in'></iframe>""": "9.0 px: in",
    "<canvas></canvas>": "cannot be measured: <canvas></canvas>",
}


def test_each_kind_of_fault_is_found(tab):  # noqa: F811
    tab.set_content("<!doctype html>" + "".join(f"<div>{markup}</div>" for markup in FAULTS))
    assert sorted(illegible(tab)) == sorted(FAULTS.values())


@pytest.mark.parametrize("media", ["screen", "print"])
def test_scrolling_reaches_text_only_on_a_screen(tab, media):  # noqa: F811
    unseen = '<details><summary>more</summary><p style="font-size: 5px">shut</p></details>'
    tab.set_content(f'<!doctype html>{SCROLLS}{unseen}<p style="margin-top: 2000px">far down</p>')
    tab.emulate_media(media=media)
    assert illegible(tab) == (["clipped: a name that is long"] if media == "print" else [])
