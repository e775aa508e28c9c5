"""A run's learning curves, as a picture and for TensorBoard."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from coins_env.support.files import replacing
from coins_training.evaluation import Results, baseline_mean

LEARNER_NAMES = ("First learner", "Partner")


class Point(TypedDict):
    """How one learner did at the end of a stage."""

    steps: int
    training_score: float | None  # None until a game has ended
    results: Results


Curve: TypeAlias = list[Point]


def scalars(points: Sequence[Point], metrics: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each learner's figures for one stage, by their names in TensorBoard."""
    named: dict[str, float] = {}
    for prefix, point, figures in zip(("", "partner/"), points, metrics, strict=False):
        own = {
            f"{fact}/{name}": facts[fact]
            for name, facts in point["results"].items()
            for fact in ("score", "thefts")
        }
        own["score/baseline_mean"] = baseline_mean(point["results"])
        if point["training_score"] is not None:
            own["score/training"] = point["training_score"]
        named |= {prefix + name: value for name, value in {**own, **figures}.items()}
    return named


class TensorBoard:
    """An event file. TensorBoard's own writer has a thread, which a full disk leaves hanging."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"

    def add(self, steps: int, values: Mapping[str, float]) -> None:
        """Append one event with these scalars."""
        event = Event(wall_time=time.time(), step=steps)
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        with self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def draw(curves: Sequence[Curve], unit: str, path: Path) -> None:
    """Write a picture with a row of scores and thefts for each learner."""
    figure = Figure(figsize=(11, 1 + 3.2 * len(curves)), layout="constrained")
    rows = figure.subplots(len(curves), 2, sharex=True, sharey="col", squeeze=False)
    for (scores, thefts), curve, name in zip(rows, curves, LEARNER_NAMES, strict=False):
        _draw_learner(curve, unit, scores, thefts)
        if len(curves) > 1:
            scores.set_ylabel(name)
    for axes in rows[-1]:
        axes.set_xlabel("training steps")
    legend = rows[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside right center", frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _draw_learner(curve: Curve, unit: str, scores: Axes, thefts: Axes) -> None:
    """Draw one learner's scores and thefts against each opponent."""
    steps = [point["steps"] for point in curve]
    for axes, fact in ((scores, "score"), (thefts, "thefts")):
        for name in curve[0]["results"]:
            values = [point["results"][name][fact] for point in curve]
            axes.plot(steps, values, marker=".", linewidth=1, label=f"against {name}")
        axes.set_title(f"{fact.capitalize()} per {unit}")
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.3)
    means = [baseline_mean(point["results"]) for point in curve]
    scores.plot(steps, means, color="black", linewidth=2.5, label="mean of the baselines")
    training = np.array([point["training_score"] for point in curve], float)
    scores.plot(steps, training, color="grey", linestyle="--", label="training games")
