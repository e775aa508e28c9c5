"""Opening and running a study's folder, whichever version started it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from coins_agents.llm.spending.budget import Budget
from coins_benchmarks.analysis.episodes_csv import write_episodes
from coins_benchmarks.analysis.figures import Provenance
from coins_benchmarks.analysis.provenance import provenance
from coins_benchmarks.legacy_v1 import LegacyFolder, LegacyRunner, is_legacy_folder
from coins_benchmarks.reports.provenance import provenance_warnings
from coins_benchmarks.storage.folder import EPISODES, REPLIES, StudyFolder
from coins_benchmarks.study.origins import Origins
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table
from coins_benchmarks.study.runner import StudyRunner
from coins_env.replays.replay import Replay
from coins_env.support.errors import check_flag, require_extra
from coins_env.support.files import AnyPath
from coins_env.support.observer import observer


class StudyRun(NamedTuple):
    """What a run of a study has left."""

    plan: Plan  # it knows which players asked a model
    folder: StudyFolder
    played: Table  # every finished game on the plan's seeds
    origins: Mapping[str, Origins]  # of the replies in those games, by player
    replaces_results: bool  # False if it must leave the results of the run before as they are

    def provenance(self) -> Provenance:
        """Return the study's provenance, and warn of whatever in it should worry the user."""
        found = provenance(self.plan, self.played, self.origins, self.folder)
        for warning in provenance_warnings(found):
            observer().warning(warning)
        return found


@contextmanager
def run_study(
    plan: Plan, out: AnyPath, budget: Budget, repair_outages: bool = False, ray: str | None = None
) -> Iterator[StudyRun]:
    """Play what the folder `out` lacks of a plan, and keep it locked for the block.

    `episodes.csv` lists the finished games even if the run fails.
    """
    check_flag("repair_outages", repair_outages)
    if ray:
        require_extra("cluster", "ray")
    with _folder_type(out).open_for_run(out, plan.to_manifest()) as folder:
        if isinstance(folder, LegacyFolder):
            runner: StudyRunner = LegacyRunner(plan, folder, repair_outages)
        else:
            runner = StudyRunner(plan, folder)
        try:
            runner.run(budget, ray)
        except BaseException:
            with suppress(OSError):  # a full disk may be what stopped the run
                _list_episodes(runner)
            raise
        played = _list_episodes(runner)
        origins = runner.origins.by_player(folder.path / REPLIES)
        yield StudyRun(runner.plan, folder, played, origins, runner.replaces_results)


def open_folder(out: AnyPath) -> StudyFolder:
    """Open the folder of a tournament or a profile for reading."""
    return _folder_type(out).open(out)


def tournament_replay(folder: AnyPath, first: str, second: str, seed: int) -> Replay:
    """Return the replay of one game of a tournament or profile, in which `first` had seat 0."""
    return open_folder(folder).game(first, second, seed).replay()


def tournament_transcript(
    folder: AnyPath, first: str, second: str, seed: int
) -> list[dict[str, Any]]:
    """Return every prompt and raw reply of one game, as `coins.transcript.v1` lines.

    It is empty if neither seat asked a model. `system`, `user` and `reply` are None where the
    folder lacks the reply, as it does for games that version 0.1.0 played.
    """
    return open_folder(folder).game(first, second, seed).transcript()


def _folder_type(out: AnyPath) -> type[StudyFolder]:
    """Return the class that can open this folder."""
    return LegacyFolder if is_legacy_folder(Path(out).expanduser()) else StudyFolder


def _list_episodes(runner: StudyRunner) -> Table:
    """Write the runner's finished games to `episodes.csv`, and return them."""
    played = runner.finished.table(runner.plan)
    if runner.replaces_results:
        write_episodes(runner.folder.path / EPISODES, runner.plan, played)
    return played
