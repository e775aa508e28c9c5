import csv
from pathlib import Path


def read_rows(folder, without=()):
    with Path(folder, "episodes.csv").open(encoding="utf-8", newline="") as file:
        return [
            {key: value for key, value in row.items() if not key.startswith(without)}
            for row in csv.DictReader(file)
        ]


def sorted_rows(folder):
    """What two runs of one study must agree on, whatever the order of its players."""
    return sorted(read_rows(folder, without="latency"), key=lambda row: list(row.values()))
