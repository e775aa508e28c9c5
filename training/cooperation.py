"""The study of docs/results-learners.md, a sweep and a profile. Run again, it resumes."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

RECIPES = ("aligned", "unaligned", "inequity-averse")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=Path, default="runs/cooperation")
parser.add_argument("--plot", type=Path, default="docs/images/cooperation.png")
arguments = parser.parse_args()

runs, coins = arguments.runs, [sys.executable, "-c", "from coins_env.cli import main; main()"]
sweep = ["train", *(f"--recipe={name}" for name in RECIPES), "--seeds=10-19", f"--out={runs}"]
resume = ["--resume"] if (runs / "sweep.json").exists() else []
profile = ["profile", "aligned", "--best-response", f"--out={runs / 'profile'}"]
for command in (sweep + resume, profile):
    if code := subprocess.call(coins + command):
        sys.exit(code)
shutil.copy(runs / "curves.png", arguments.plot)
