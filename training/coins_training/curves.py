"""A run's learning curves, as a picture and for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from coins_env.support.files import replacing
from coins_training.evaluation import Results, baseline_mean


class Point(TypedDict):
    steps: int
    training_score: float | None  # None until a game has ended
    results: Results


class TensorBoard:
    """An event file. TensorBoard's own writer has a thread, which a full disk leaves hanging."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"

    def add(self, point: Point, figures: Mapping[str, float]) -> None:
        scalars = {
            f"{fact}/{name}": facts[fact]
            for name, facts in point["results"].items()
            for fact in ("score", "thefts")
        }
        scalars["score/baseline_mean"] = baseline_mean(point["results"])
        if point["training_score"] is not None:
            scalars["score/training"] = point["training_score"]
        event = Event(wall_time=time.time(), step=point["steps"])
        for tag, value in {**scalars, **figures}.items():
            event.summary.value.add(tag=tag, simple_value=value)
        with self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def draw(curve: list[Point], path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    scores, thefts = figure.subplots(1, 2, sharex=True)
    steps = [point["steps"] for point in curve]
    for axes, fact, title in ((scores, "score", "Score"), (thefts, "thefts", "Thefts")):
        for name in curve[0]["results"]:
            values = [point["results"][name][fact] for point in curve]
            axes.plot(steps, values, marker=".", linewidth=1, label=f"against {name}")
        axes.set(title=f"{title} per game", xlabel="training steps")
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.3)
    means = [baseline_mean(point["results"]) for point in curve]
    scores.plot(steps, means, color="black", linewidth=2.5, label="mean of the baselines")
    training = [point["training_score"] for point in curve]
    scores.plot(steps, training, color="grey", linestyle="--", label="training games")
    figure.legend(*scores.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
