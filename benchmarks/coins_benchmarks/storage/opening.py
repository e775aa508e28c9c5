"""Taking a folder for a run: a new one, one to continue, or one that 0.1.0 left."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coins_benchmarks import legacy_v1 as released
from coins_benchmarks.legacy_v1 import ReleasedManifest
from coins_benchmarks.storage import game_files
from coins_benchmarks.storage.folder import (
    CLONE,
    EPISODES,
    EXPLOIT,
    GAMES,
    MANIFEST,
    OUTPUTS,
    RELEASED_MANIFEST,
    REPLIES,
    Manifest,
    StoredPlayer,
    StudyFolder,
    TooNewError,
    released_manifest,
)
from coins_benchmarks.storage.game_files import Key
from coins_benchmarks.study.plan import Plan
from coins_env import CoinsError
from coins_env.support.files import AnyPath, locked, write_text
from coins_env.support.terminal import error_console
from coins_env.support.text import printable

_OURS = {".lock", MANIFEST, RELEASED_MANIFEST, GAMES, EPISODES, CLONE, EXPLOIT, *OUTPUTS}
_OURS |= {f"{REPLIES}{ending}" for ending in ("", "-wal", "-shm", "-journal")}
_DRAFTS = f".{'[0-9a-f]' * 8}.draft*"  # as `replacing` names them
_MOST_NAMED = 10


@contextmanager
def claim(out: AnyPath, plan: Plan, repair_outages: bool) -> Iterator[StudyFolder]:
    """The folder, locked against any other run."""
    path = Path(out).expanduser()
    if not (path / MANIFEST).exists() and not _holds_work(path) and any(path.glob("[!.]*")):
        raise CoinsError(f"{path} holds something other than a tournament: choose another folder.")
    with locked(path, "tournament"):
        for draft in [*path.glob(_DRAFTS), *path.glob(f"{GAMES}/{_DRAFTS}")]:
            draft.unlink()  # of a run that was killed
        if not (folder := _continued(path, plan)):
            folder = StudyFolder(path, _manifest(plan, released_manifest(path)))
        _check_released(folder, plan)
        _name_odd_files(folder)
        if old := folder.manifest.released:
            _keep_spare(old, path)
        if (path / GAMES).is_file():
            raise CoinsError(f"{path / GAMES} is a file, where the games belong: move it away.")
        folder.manifest.repair_outages |= repair_outages
        write_manifest(folder, plan)  # this one atomic write is all that an upgrade takes
        (path / GAMES).mkdir(exist_ok=True)
        yield folder


def write_manifest(folder: StudyFolder, plan: Plan) -> None:
    manifest = _manifest(plan, folder.manifest.released)
    manifest.players = folder.manifest.players | manifest.players
    manifest.repair_outages = folder.manifest.repair_outages
    _write(folder, manifest)


def keep_earlier_results(folder: StudyFolder) -> bool:
    """Undo a run that bought nothing and did not finish, such as a quote, if there are results."""
    if pages := [folder.path / name for name in OUTPUTS if (folder.path / name).exists()]:
        _write(folder, folder.earlier)
        error_console.print(
            f"Nothing was bought, so {printable(str(pages[-1]))} and the other results are still "
            "those of the run before."
        )
    return bool(pages)


def _write(folder: StudyFolder, manifest: Manifest) -> None:
    manifest.files = _files_in(folder)
    write_text(folder.path / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
    folder.manifest = manifest


def _keep_spare(old: ReleasedManifest, path: Path) -> None:
    try:
        if released_manifest(path) == old:
            return
    except CoinsError as error:
        error_console.print(f"{printable(str(error))} It is made anew.")
    write_text(path / RELEASED_MANIFEST, old.model_dump_json(indent=2) + "\n")


def _manifest(plan: Plan, old: ReleasedManifest | None) -> Manifest:
    return Manifest(
        released=old,
        variant=plan.config.variant,
        config=plan.config.to_json(),
        seed=plan.seed,
        episodes=plan.episodes,
        entrants=[plan.names[index] for index in plan.entrants],
        opponents=[plan.names[index] for index in plan.opponents],
        players={
            each.name: StoredPlayer(
                identity=each.identity,
                declared=released.declared_identity(each),
                spec=each.spec,
                asks_model=each.costs_money,
                facts=dict(each.facts),
            )
            for each in plan.players
        },
    )


def _holds_work(path: Path) -> bool:
    names = (file.name for file in path.glob(f"{GAMES}/*"))
    patterns = game_files.FILE_NAME, released.FILE_NAME
    return (path / REPLIES).exists() or any(p.fullmatch(name) for name in names for p in patterns)


def _continued(path: Path, plan: Plan) -> StudyFolder | None:
    """None if there is nothing to go on from, or the manifest has to be made anew."""
    try:
        folder = StudyFolder.open(path)
    except TooNewError:
        raise
    except CoinsError as error:
        if _holds_work(path):
            error_console.print(f"{printable(str(error))} It is made anew.")
        elif (path / MANIFEST).exists():
            raise
        return None
    if not _holds_work(path):
        return None
    before, now = (
        {"variant": each.variant, **each.to_json()} for each in (folder.config, plan.config)
    )
    if changed := next((key for key in now if before[key] != now[key]), None):
        raise CoinsError(
            f"{path} holds games played under other rules: {changed} was {before[changed]!r} and "
            f"is now {now[changed]!r}. Undo that change, or choose another folder."
        )
    return folder


def _check_released(folder: StudyFolder, plan: Plan) -> None:
    """Its games go by name alone, and must neither pass for another's nor be bought again."""
    if not (old := folder.manifest.released):
        if any(n.endswith("json") and released.FILE_NAME.fullmatch(n) for n in folder.files.strays):
            raise CoinsError(
                f"{folder.path / GAMES} holds paid games from version 0.1.0, but not the manifest "
                f"that says whose they are. Restore it as {RELEASED_MANIFEST}, or move those games "
                "(the .json files) away to go on without them."
            )
        return
    played = folder.files.players
    for player in plan.players:
        if Key.released(player.name) not in played:
            continue
        change, now = old.change_in(player), released.declared_identity(player)
        # The first identity that it declared after the upgrade stands for its old answers.
        before = folder.manifest.players.get(player.name, StoredPlayer())
        if before.asks_model and before.declared not in (None, now):
            change = change or f"its identity was {before.declared!r} and is now {now!r}"
        if change:
            raise CoinsError(
                f"{folder.path} holds games that version 0.1.0 played under other settings: for "
                f"entrant {player.name!r}, {change}. Undo that change, or give it another name."
            )


def _files_in(folder: StudyFolder) -> list[str]:
    """SQLite takes an empty file for a sound one, so it counts as missing."""
    files = (folder.path / name for name in (REPLIES, RELEASED_MANIFEST))
    others = (file.name for file in files if file.exists() and file.stat().st_size)
    return [*others, *(f"{GAMES}/{name}" for name in folder.files.names)]


def _name_odd_files(folder: StudyFolder) -> None:
    strays = [file.name for file in folder.path.iterdir() if file.name not in _OURS]
    strays += [f"{GAMES}/{name}" for name in folder.files.strays]
    missing = set(folder.manifest.files) - set(_files_in(folder))
    for what, names in (("Left alone, as no part of", strays), ("Missing from", missing)):
        if names:
            ordered = sorted(names, key=lambda name: (name.count("/"), name))
            more = f", and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            listed = ", ".join(ordered[:_MOST_NAMED])
            error_console.print(printable(f"{what} the study in {folder.path}: {listed}{more}."))
