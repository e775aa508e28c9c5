"""The reference pages, made from the code's signatures, docstrings and comments."""

from pathlib import Path

from docs.tools.reference import commands, formats, keys, python

DOCS = Path(__file__).parents[2]
NOTICE = "<!-- Generated from the code by docs/tools/reference. To change it, run `make docs`. -->"
MAKERS = {"api.md": python, "commands.md": commands, "keys.md": keys, "formats.md": formats}


def pages():
    """Return the text of each reference page, by its path."""
    made = {}
    for name, maker in MAKERS.items():
        title, *paragraphs = maker.page()
        made[DOCS / name] = "\n\n".join([title, NOTICE, *paragraphs]) + "\n"
    return made
