"""Time the table of a million decisions: python -m benchmarks.speed.decision_table NEW_FOLDER

One seed of a study is played, with a function for a model. Its games are then stored again for the
other seeds, with replies of their own, which is far quicker than playing them. A second call times
the table in a fresh process.
"""

import copy
import json
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

from coins_agents import load_policy
from coins_benchmarks import decisions, run_tournament
from coins_benchmarks.storage.folder import StudyFolder, pairings_of

BEATS = 18
SEEDS = 13_900  # against two opponents, from both seats


def model(system, user):
    notes = f"It has not stolen yet, so I keep to my own coins. {len(user)}"
    return json.dumps({"intent": "take_mine", "say": "Live and let live.", "notes": notes})


def make_study(path):
    prompt = load_policy("llm:neighbour", model=model, identity="stand-in")
    settings = {"episodes": 1, "adjusted": False, "min_beats": BEATS, "max_beats": BEATS}
    run_tournament([prompt], against=["honest", "greedy"], out=path, **settings)
    folder = StudyFolder.open(path)
    for names in pairings_of(folder.manifest.entrants, folder.manifest.opponents):
        record = copy.deepcopy(folder.find_record(*names, 0))
        attempts = [each["attempts"][0] for seat in record.decisions for each in seat]
        for seed in range(1, SEEDS):
            for attempt in attempts:
                attempt["replyId"] = f"{attempt['replyId'][:10]}{seed:06x}"
            folder.files.save(folder.keys(*names), replace(record, seed=seed))
    folder.record_run(folder.manifest.model_copy(update={"episodes": SEEDS}))


path = Path(sys.argv[1])
if not path.exists():
    make_study(path)
    sys.exit("The study is stored. Run this again to time its table.")
started = time.process_time()
table = decisions(path)
seconds = time.process_time() - started
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{len(table):,} decisions, {table.reply_id.nunique():,} replies")
print(f"{seconds:.1f} CPU seconds, {megabytes:,.0f} MB")
