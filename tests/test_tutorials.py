"""Each tutorial is done as it is written, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "docs").glob("tutorial-*.md"))
# A block to run, or one to save under the name that the text before it gives.
STEP = re.compile(r"(?:this as `([\w.]+)`(?:(?!```).)*)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_makes_the_files_that_it_tells_you_to_open(tmp_path, page):
    text = page.read_text()
    for name, kind, block in STEP.findall(text):
        if name:
            (tmp_path / name).write_text(block)
        for line in block.splitlines() if kind == "sh" else ():
            program, *words = shlex.split(line)
            subprocess.run(
                [Path(sys.executable).with_name(program), *words], cwd=tmp_path, check=True
            )
    pictures = re.findall(r"`([\w/-]+\.(?:png|html))`", text)
    assert pictures and all((tmp_path / name).stat().st_size for name in pictures)
