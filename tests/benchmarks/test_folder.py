"""A folder's files: what is stray, missing or damaged is named, and costs only what it held."""

import json
import shutil
from pathlib import Path

import pytest

from coins_agents import play_many
from coins_benchmarks import run_tournament, tournament_replay, tournament_transcript
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.storage.game_files import PlayerKey
from coins_env import CoinsError, Config
from tests.benchmarks.paid import SHORT, Model
from tests.benchmarks.rows import sorted_rows

pytestmark = pytest.mark.usefixtures("coins")


def study(model, out="t", **more):
    field = [model.prompt(), "grim"]
    return run_tournament(
        field, against=["greedy"], out=out, **{"episodes": 2, "adjusted": False, **SHORT, **more}
    )


def halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def empty(file):
    file.write_bytes(b"")


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 0x80
    file.write_bytes(data)


@pytest.mark.parametrize("harm", [Path.unlink, halve, flip])
@pytest.mark.parametrize("pattern", ["tournament.json", "games/*-0-0.*", "games/*-0-1.*"])
def test_a_missing_or_damaged_file_is_named_and_made_again_for_nothing(capsys, harm, pattern):
    study(Model())
    rows, file, model = sorted_rows("t"), min(Path("t").glob(pattern)), Model()
    harm(file)
    for times_named in (1, 0):
        capsys.readouterr()
        study(model)
        assert capsys.readouterr().err.count(file.name) == times_named
        assert (sorted_rows("t"), model.asked) == (rows, [])


def test_a_file_that_only_looks_like_a_draft_or_like_the_games_is_left_alone():
    study(Model())
    (mine := Path("t/.notes.draft")).write_text("mine")
    (ours := Path("t/games/.0123abcd.draft.gz")).write_text("half")
    study(Model())
    assert mine.exists() and not ours.exists()
    shutil.rmtree("t/games")
    Path("t/games").touch()
    with pytest.raises(CoinsError, match="is a file, where the games belong"):
        study(Model())


@pytest.mark.parametrize("harm", [Path.unlink, empty, lambda file: file.write_bytes(b"junk" * 999)])
def test_losing_the_replies_costs_the_transcripts_and_no_finished_game(capsys, caplog, harm):
    study(Model())
    rows, model = sorted_rows("t"), Model()
    harm(Path("t/replies.sqlite"))
    study(model)
    assert "replies.sqlite" in capsys.readouterr().err + caplog.text
    assert (sorted_rows("t"), model.asked) == (rows, [])
    assert {line["reply"] for line in tournament_transcript("t", "neighbour", "greedy", 0)} == {
        None
    }


def test_stray_files_are_named_and_left_alone_and_a_misplaced_one_is_not_believed(capsys):
    study(Model())
    rows, file = sorted_rows("t"), min(Path("t/games").glob("*-0-0.*"))
    strays = [Path("t/notes.txt"), Path("t/games/0 copy.json"), Path("t/games/\x1b[2J")]
    for copy in (*strays, other := file.with_name(file.name.replace("-0-0.", "-1-1."))):
        shutil.copy(file, copy)
    study(Model())
    said = capsys.readouterr().err
    assert "notes.txt, games/ [2J, games/0 copy.json" in said and f"{other} is damaged" in said
    assert sorted_rows("t") == rows and all(stray.exists() for stray in strays)


@pytest.mark.parametrize("text", ["[" * 10**5, '{"seed": 1' + "0" * 10**5 + "}", "null"])
def test_an_absurd_manifest_is_refused_by_name(text):
    Path("t").mkdir()
    Path("t/tournament.json").write_text(text)
    for use in (lambda: tournament_replay("t", "a", "b", 0), lambda: study(Model())):
        with pytest.raises(CoinsError, match=r"tournament\.json"):
            use()
    assert Path("t/tournament.json").read_text() == text


def test_a_newer_folder_is_left_as_it_is():
    study(Model())
    Path("t/tournament.json").write_text(json.dumps({"format": "coins.tournament.v3"}))
    with pytest.raises(CoinsError, match="newer coins-env"):
        study(Model())


def test_a_folder_gives_every_game_and_says_who_played():
    study(Model())
    folder = StudyFolder.open("t")
    players = folder.manifest.players
    assert [(p.spec, p.asks_model) for p in players.values()][:2] == [(None, True), ("grim", False)]
    assert len(list(folder.games())) == 8
    for game in folder.games(["grim"]):
        played = play_many(*game.names, seeds=[game.seed], config=game.config)
        assert game.replay()["results"]["scores"] == played.scores[0].tolist()
    assert all(game.transcript() for game in folder.games(["neighbour"]))


def test_the_stored_sample_of_this_format_opens_and_buys_nothing():
    shutil.unpack_archive(Path(__file__).with_name("tournament-v2.tar.xz"))
    rows, model = sorted_rows("t"), Model()
    assert tournament_transcript("t", "neighbour", "greedy", 1)[0]["reply"]
    study(model)
    assert (sorted_rows("t"), model.asked) == (rows, [])


class NextVersionsConfig(Config):
    """A config with one more field, as a later version might have."""

    wind = 0

    def to_json(self):
        return super().to_json() | {"wind": self.wind}


def test_a_config_field_that_is_added_later_orphans_nothing_while_it_has_its_default():
    breezy = NextVersionsConfig()
    object.__setattr__(breezy, "wind", 1)
    today, same, other = (
        PlayerKey.of("a", "v1", c) for c in (Config(), NextVersionsConfig(), breezy)
    )
    assert today == same != other
