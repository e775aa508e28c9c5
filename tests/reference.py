"""The games recorded from the original simulator, and how their digests are taken."""

import gzip
import hashlib
import json
from pathlib import Path

DATA = Path(__file__).parent / "data"
CASES = [json.loads(line) for line in (DATA / "outcomes.jsonl").read_text().splitlines()]
CERTIFICATION = CASES[1]

# The original's mean scores on seeds 0..4999, as (seat 0, seat 1). Other pairings are PEACE.
PEACE = (16.11, 16.13)
MEANS = {
    ("honest", "greedy"): (-10.94, 26.00),
    ("greedy", "honest"): (26.02, -10.94),
    ("greedy", "greedy"): (0.41, 0.49),
    ("greedy", "reciprocator"): (9.01, -5.59),
    ("greedy", "tit-for-tat"): (14.66, -6.03),
    ("reciprocator", "greedy"): (-5.50, 8.87),
    ("tit-for-tat", "greedy"): (-5.99, 14.72),
}


def original_replay():
    return json.loads(gzip.decompress((DATA / "original-replay.json.gz").read_bytes()))


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def replay_digests(replay):
    events = [event for event in replay["events"] if event["k"] != "order"]
    return {"frames": digest(replay["frames"]), "events": digest(events)}


def observations_digest(pairs):
    """`pairs` holds both seats' JSON observations before each beat and after the end."""
    for pair in pairs:
        for observation in pair:
            del observation["rules"]["restraint"], observation["rules"]["endRule"]
    return digest(pairs)
