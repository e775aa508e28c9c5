"""Making users' and models' text safe to store and to print."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SURROGATES = re.compile("[\ud800-\udfff]")
# Control codes, line separators and the marks that reorder the text around them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Return `text` with its lone surrogates replaced, so that UTF-8 can hold it."""
    return _SURROGATES.sub("\ufffd", text)


def printable(text: str) -> str:
    """Return `text` on one line, with its control characters replaced by spaces."""
    return _CONTROLS.sub(" ", well_formed(text))


def spreadsheet_text(text: str) -> str:
    """Return `text` with an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 game" or "1,200 games"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
