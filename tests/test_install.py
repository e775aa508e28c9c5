"""The package as users get it: installed into a clean environment, away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_once_installed(tmp_path, source):
    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("pip", "wheel", "--no-deps", ROOT).check_returncode()
        (requirement,) = tmp_path.glob("*.whl")
    run("pip", "install", requirement).check_returncode()

    played = run("coins", "play", "reciprocator", "greedy", "--seed", "7", "--json")
    assert json.loads(played.stdout)["scores"] == [-14, 11]
    assert "diplomat" in run("coins", "tournament", "--episodes", "5", "--out", "t").stdout
    for extra, command in {
        "train": ["train", "--out", "r"],
        "llm": ["play", "llm:neighbour", "greedy", "--model", "openai:any"],
        "local": ["play", "llm:neighbour", "greedy", "--model", "hf:any"],
        "host": ["serve"],
        "cluster": ["tournament", "greedy", "--out", "u", "--ray", "127.0.0.1:9"],
    }.items():
        refusal = run("coins", *command).stderr
        assert (refusal.count("\n"), f"'{extra}' extra" in refusal) == (1, True), refusal
