"""The comparison in docs/algorithms.md: a GRU and a plain network, on a task that needs memory."""

from statistics import fmean

from coins_training import train
from coins_training.evaluation import evaluate

OPPONENTS = ["honest", "grim"]
TASK = {"variant": "harsh", "opponents": OPPONENTS, "inputs": 19, "steps": 3_000_000}

for network in ("mlp", "gru"):
    means = []
    for seed in range(3):
        out = f"runs/memory/{network}-{seed}"
        keys = {**TASK, "network": network, "seed": seed, "stages": 2, "evaluation_seeds": 100}
        run = train("fast", out=out, resume=True, **keys)
        results = evaluate(run.policy, run.recipe.game, 2000, OPPONENTS)
        scores = {name: round(facts["score"], 1) for name, facts in results.items()}
        means.append(fmean(facts["score"] for facts in results.values()))
        print(f"{network}, seed {seed}: {scores}, mean {means[-1]:.1f}")
    print(f"{network}: {fmean(means):.1f}")
