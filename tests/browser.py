"""Headless Chromium for tests. Import the `browser` and `tab` fixtures into a test module."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SMALLEST_TEXT = 11  # pixels
expect.set_options(timeout=30_000)  # for busy machines


def illegible(page):
    """The text, in a page and its frames, that is drawn too small, clipped, or over other text.

    Text that scrolling brings into sight is not clipped, unless it is the whole page that must
    scroll sideways, or the page is being printed. What is hidden or collapsed is not measured.
    """
    measure = Path(__file__).with_name("drawn_text.js").read_text("utf-8")
    problems, place = [], page.evaluate("[scrollX, scrollY]")
    for frame in page.frames:
        if frame.parent_frame:
            if not frame.frame_element().is_visible():
                continue
            # Chromium draws a sandboxed frame only once it is in sight, and then a moment later.
            frame.frame_element().evaluate("frame => frame.scrollIntoView()")
        for _ in range(10 if frame.parent_frame else 3):
            if not (found := frame.evaluate(measure, SMALLEST_TEXT)):
                break
            page.wait_for_timeout(200)
        problems += found
    page.evaluate("place => scrollTo(...place)", place)
    return problems


# Per module, because Playwright keeps an event loop running, which would break asyncio.run().
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        pytest.skip(f"needs one of {', '.join(NAMES)} on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def tab(browser):
    """A page. Its test fails on a console error, a dialog, or a request that leaves loopback."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    problems = []

    def on_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            problems.append(f"requested {request.url}")

    def on_dialog(dialog):
        problems.append(f"opened a dialog: {dialog.message}")
        dialog.dismiss()

    page.on("request", on_request)
    page.on("dialog", on_dialog)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
    yield page
    page.close()
    assert problems == [], problems
