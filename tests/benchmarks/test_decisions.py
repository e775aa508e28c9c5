"""The table of decisions, factors and provenance."""

import json
import re
import runpy
import shutil
import threading
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import coins_env
from coins_agents import load_policy
from coins_agents.llm import PromptPolicy
from coins_benchmarks import decisions, run_tournament, tournament_replay, tournament_transcript
from coins_benchmarks.export import export_tournament
from coins_env import CoinsError, Policy
from tests.agents.model_server import VALID, ModelServer, Raw, envelope
from tests.benchmarks.paid import SHORT, Model, by_prompt
from tests.benchmarks.test_upgrade import unpack

pytestmark = pytest.mark.usefixtures("coins", "short_pauses")
ROOT = Path(__file__).parents[2]


def study(policies, against=("honest", "grim"), out="t", **more):
    settings = {"episodes": 2, "adjusted": False, **SHORT, **more}
    return run_tournament(policies, against=against, out=out, **settings)


def served(model, text=VALID):
    return Raw(json.dumps(envelope("chat", text) | {"model": model}).encode())


def run_the_manuals_study(episodes):
    """Returns the page's variables, what the stand-in billed, and what the page says it prints."""
    page = (ROOT / "docs/analysis.md").read_text()
    toml, code, shown = (
        re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1]
        for kind in ("toml", "python", "text")
    )
    assert len(code.strip().splitlines()) <= 10
    scope = {}
    with runpy.run_path(str(ROOT / "agents/examples/stand_in_server.py"))["StandIn"](0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        toml = toml.replace("8080", str(server.server_port))
        Path("study.toml").write_text(toml.replace("episodes = 20", f"episodes = {episodes}"))
        exec(code, scope)
        server.shutdown()
    return scope, server.billed, shown


def test_the_manuals_study_finds_the_planted_effects_and_the_bill():
    scope, billed, _ = run_the_manuals_study(episodes=3)
    table = scope["table"]
    assert scope["fit"].params.tolist()[1:] == pytest.approx([1.5, 0.7, -0.8], abs=0.35)
    assert table.cost.sum() == pytest.approx(billed)
    assert (table.p_take_mine + table.p_take_any).round(9).eq(1).all()
    summary = json.loads(Path("runs/study/summary.json").read_text())
    assert summary["provenance"]["dollars"] == pytest.approx(billed)
    assert [each["factor"] for each in summary["factors"]] == ["prompt", "model", "framing"]
    by_prompt = summary["factors"][0]
    thefts = table.groupby("prompt").thefts.sum() / (4 * 4 * 3)  # entrants, games a seed, seeds
    assert [level["thefts"]["mean"] for level in by_prompt["levels"]] == pytest.approx(list(thefts))
    assert by_prompt["theft_differences"][0]["mean"] == pytest.approx(-thefts.diff().iloc[1])


@pytest.mark.slow
def test_the_manuals_study_prints_what_the_page_shows(capsys):
    _, _, shown = run_the_manuals_study(episodes=20)
    assert capsys.readouterr().out == shown


def test_rows_are_the_games_as_their_replays_tell_them():
    study([Model().prompt(), "noisy"], against=["greedy"], seed=5, min_beats=2, max_beats=6)
    table = decisions("t", everyone=True)
    assert set(decisions("t").entrant) == {"neighbour"}
    games = table.groupby(["entrant", "opponent", "seed", "seat"])
    assert len(games) == 16
    for (name, other, seed, seat), rows in games:
        replay = tournament_replay("t", *([other, name] if seat else [name, other]), seed)
        orders = [e for e in replay["events"] if e["k"] == "order"]
        closes = [e for e in replay["events"] if e["k"] == "beatclose"]
        for column in ("beat", "intent", "source"):
            assert rows[column].tolist() == [order[column] for order in orders[seat::2]]
        assert rows.their_intent.tolist() == [order["intent"] for order in orders[1 - seat :: 2]]
        assert (rows.my_score + rows.reward).tolist() == [e["score"][seat] for e in closes]
        assert (rows.their_thefts + rows.stolen_from).tolist() == [
            e["thefts"][1 - seat] for e in closes
        ]
        assert rows.their_last_thefts.tolist() == [0, *rows.stolen_from[:-1]]
        assert rows.my_last_intent.tolist()[1:] == rows.intent.tolist()[:-1]
        assert rows.could_be_last.tolist() == [beat >= 2 for beat in rows.beat]
        assert set(rows.final_score) == {replay["results"]["scores"][seat]}
        assert (rows.my_coins + rows.their_coins).iloc[0] == 6


def test_a_shared_reply_has_one_id_and_is_paid_once_second_tries_included():
    with ModelServer(by_prompt) as server:
        study([load_policy("llm:sheriff", price="1000,10000", **server.options())], episodes=4)
        table, asked = decisions("t"), len(server.requests)
    replies = table.drop_duplicates("reply_id")
    assert len(replies) < replies.tries.sum() == asked < table.tries.sum()
    assert table.cost.sum() == replies.cost.sum() == pytest.approx(0.2 * asked)
    assert table.groupby("reply_id").intent.nunique().eq(1).all()
    assert replies.reply_uses.sum() == len(table)
    last_lines = {e["beat"]: e["replyId"] for e in tournament_transcript("t", "sheriff", "grim", 1)}
    game = table.query("opponent == 'grim' and seed == 1 and seat == 0")
    assert game.reply_id.tolist() == list(last_lines.values())


def test_a_wrapper_that_asks_in_some_beats_has_replies_only_there():
    prompt = Model(lambda user: "no").prompt()

    class Sometimes(Policy):
        def __call__(self, view):
            return (prompt if view.beats_played[0] == 1 else load_policy("honest"))(view)

    study([Sometimes()], against=["honest"], episodes=1)
    table = decisions("t")
    assert table.source.tolist() == ["scripted", "fallback", "scripted"] * 2
    assert table.reply_id.notna().tolist() == [False, True, False] * 2
    assert table.cost.isna().all() and table.prompt.isna().all()


@pytest.mark.parametrize("ending", ["csv", "PARQUET"])
def test_the_command_writes_the_table_and_text_stays_text(coins, ending):
    reply = json.dumps({"intent": "guard", "say": '=HYPERLINK("x")', "notes": 'a,"b"\nc 币'})
    study({"@me": Model(lambda user: reply).prompt()})
    assert "24 decisions" in coins("decisions", "t", "--out", f"d.{ending}").out
    read = pd.read_csv if ending == "csv" else pd.read_parquet
    table, mark = read(f"d.{ending}"), "'" if ending == "csv" else ""
    assert list(table) == list(decisions("t"))
    assert set(table.entrant + table.said) == {f'{mark}@me{mark}=HYPERLINK("x")'}
    assert set(table.notes) == {'a,"b"\nc 币'}


def test_a_bad_request_for_a_table_is_named(coins):
    study(["noisy"])
    assert "--everyone" in coins("decisions", "t", "--out", "d.csv").err
    assert ".csv or .parquet" in coins("decisions", "t", "--out", "d.xlsx").err
    assert "study's own" in coins("decisions", "t", "--everyone", "--out", "t/episodes.csv").err
    assert "tournament.json" in coins("decisions", "nowhere", "--out", "d.csv").err
    assert not list(Path().glob("d.*"))


def test_released_folders_give_null_for_what_they_never_recorded():
    shutil.unpack_archive(Path(__file__).with_name("tournament-v2.tar.xz"))
    unpack("half-paid")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    second, first = decisions("t"), decisions("out")
    assert all(file.read_bytes() == data for file, data in before.items())
    assert len(second) == second.reply_id.nunique() == 12
    assert {"llm", "retry", "fallback"} == set(first.source) and first.input_tokens.notna().any()
    for column in ("received_at", "timeouts", "served_model", "p_hold", "prompt", "cost"):
        assert second[column].isna().all() and first[column].isna().all()
    assert first.reply_id.isna().all()

    model = Model()
    study([model.prompt()], against=["greedy"], episodes=3)
    grown = decisions("t")
    assert grown.received_at.notna().tolist() == (grown.seed == 2).tolist()
    assert set(grown.reply_id[grown.seed < 2]) == set(second.reply_id)


def study_file(server, entrant):
    top = 'episodes = 1\nagainst = "grim"\nadjusted = false\n[config]\nmin_beats = 1\nmax_beats = 1'
    common = f'policy = "llm:sheriff-neutral"\nbase_url = "{server.url}"'
    Path("s.toml").write_text(f"{top}\n[[entrant]]\n{common}\n{entrant}")
    return run_tournament("s.toml", out="t")


def test_any_option_may_be_a_list_which_can_grow_without_buying_again():
    lists = 'model = "openai:m"\nprice = [1, 5]\nextra_body = [{top_p = 0.5}, {}]\n'
    with ModelServer() as server:
        study_file(server, lists + "temperature = [1]")
        summary = study_file(server, lists + "temperature = [0, 1.0]")
    sent = [(r.body["temperature"], r.body.get("top_p")) for r in server.requests]
    assert Counter(sent) == {(t, top_p): 2 for t in (0, 1) for top_p in (0.5, None)}
    assert "sheriff-neutral, temperature=1, extra_body={}" in summary["models"]
    levels = decisions("t")[["temperature", "extra_body"]].value_counts().to_dict()
    assert levels == {(t, body): 2 for t in (0, 1) for body in ('{"top_p": 0.5}', "{}")}
    assert [each["factor"] for each in summary["factors"]] == ["temperature", "extra_body"]


def test_an_option_that_goes_with_a_model_is_a_column_but_no_comparison():
    models = '[{name = "a", model = "openai:m", max_tokens = 9}, {name = "b", model = "openai:m"}]'
    with ModelServer() as server:
        summary = study_file(
            server, f'model = {models}\nlenient = [true, false]\nname = "{{lenient}}/{{model}}"'
        )
    assert set(summary["models"]) == {"true/a", "false/a", "true/b", "false/b"}
    assert [each["factor"] for each in summary["factors"]] == ["model", "lenient"]
    assert decisions("t").groupby("model").max_tokens.first().to_dict() == {"a": 9, "b": 500}


@pytest.mark.parametrize(
    "cells",
    [
        [("sheriff", 0), ("neighbour", 1)],
        [("sheriff", 0), ("sheriff", 1), ("neighbour", 2)],
    ],
)
def test_a_factor_is_not_compared_where_another_changes_with_it(cells):
    field = {str(t): Model().prompt(text, temperature=t) for text, t in cells}
    assert study(field, against=["honest"], episodes=1)["factors"] == []


def test_a_formula_after_a_space_is_marked_in_a_csv_too(coins):
    with ModelServer(lambda _: served(" =1+1")) as server:
        study([load_policy("llm:sheriff", **server.options())], against=["honest"], episodes=1)
    coins("decisions", "t", "--out", "d.csv")
    assert set(pd.read_csv("d.csv").served_model) == {"' =1+1"}


def test_prompts_whose_files_have_one_name_are_told_apart():
    for folder in ("kind", "harsh"):
        Path(folder).mkdir()
        Path(folder, "p.txt").write_text(f"Be {folder}.")
    field = {folder: Model().prompt(f"{folder}/p.txt") for folder in ("kind", "harsh")}
    (factor,) = study(field, against=["honest"], episodes=1)["factors"]
    levels = {each["entrants"][0]: each["level"] for each in factor["levels"]}
    assert decisions("t").groupby("entrant").prompt.first().to_dict() == levels
    assert len(levels) == 2 and all(level.startswith("p-") for level in levels.values())


def test_a_long_name_still_shows_each_level():
    lists = 'model = ["openai:small"]\nframing = ["standard"]\ntemperature = [0.5]\ntalk = [true]'
    with ModelServer() as server:
        summary = study_file(server, lists)
    assert list(summary["models"]) == ["sheriff-neutral on small, standard, 0.5, talk=true"]


def test_levels_are_compared_only_where_they_are_matched():
    cells = {"a0": ("sheriff", 0), "a1": ("sheriff", 1), "b0": ("neighbour", 0)}
    field = {name: Model().prompt(text, temperature=t) for name, (text, t) in cells.items()}
    compared = study(field, episodes=1)["factors"]
    assert [[level["entrants"] for level in each["levels"]] for each in compared] == [
        [["a0"], ["b0"]],
        [["a0"], ["a1"]],
    ]


@pytest.mark.parametrize(
    ("entrant", "message"),
    [
        ("temperature = []", "temperature is an empty list"),
        ("temperature = [1, 1.0]", "Two entrants are named"),
        ("temperature = [1, 3]", "temperature"),
        (f"max_tokens = {list(range(1, 99))}\npatience = {list(range(99))}", "more than 200"),
    ],
)
def test_a_bad_list_is_named(entrant, message):
    with ModelServer() as server, pytest.raises(CoinsError, match=message):
        study_file(server, f'model = "openai:m"\n{entrant}')
    assert not server.requests


def test_a_folder_says_how_its_model_was_asked_and_holds_no_secret(monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", "sk-variable-secret")
    extra = {"top_p": 0.8642, "api_key": "sk-field-secret", "user": "sk-variable-secret"}
    with ModelServer(served("m-<b>1</b>")) as server:
        options = {"temperature": 0.7319, "extra_body": extra, "key_variable": "MY_KEY"}
        prompt = load_policy("llm:sheriff", price="1,5", **options, **server.options())
        prompt.headers = {"X-Token": "sk-header-secret"}
        first = study([prompt], episodes=1)["provenance"]
        assert "more than one model" not in caplog.text
        server.script = served("m-2")
        grown = study([prompt], episodes=2)["provenance"]
    settings = first["models"]["sheriff"]["settings"]
    assert (settings["temperature"], settings["max_tokens"]) == (0.7319, 500)
    assert first["version"] == coins_env.__version__
    assert grown["models"]["sheriff"]["served_models"] == {"m-2": 6, "m-<b>1</b>": 6}
    page = Path("t/report.html").read_text()
    for text in (caplog.text, page):
        assert "sheriff was served by more than one model: m-2 (6 replies)" in text
    assert all(word in page for word in ("0.8642", server.url, "m-&lt;b&gt;1"))
    assert decisions("t").groupby("seed").served_model.first().tolist() == ["m-<b>1</b>", "m-2"]
    files = [file for file in Path("t").glob("*") if file.is_file()]
    assert not any(b"-secret" in file.read_bytes() for file in files)


def test_the_report_gives_the_studys_cost_and_what_earlier_prompts_cost(coins):
    command = ["tournament", "llm:mine.txt", "--against", "greedy", "--episodes", 1, "--out", "t"]
    command += ["--set", "min_beats=2", "--set", "max_beats=2", "--price", "1000,10000"]
    with ModelServer() as server:
        for text in ("One.", "Two.", "Three."):
            Path("mine.txt").write_text(text)
            done = coins(*command, "--no-adjusted", *server.flags())
    for shown in (done.out, Path("t/report.html").read_text()):
        assert "The study cost $0.80 in all. Its folder has spent $1.60 more" in shown


@pytest.mark.parametrize("released", [False, True])
def test_a_transcript_never_shows_a_reply_that_was_bought_later(released):
    if released:
        shutil.unpack_archive(Path(__file__).with_name("tournament-v2.tar.xz"))
    else:
        study([Model().prompt()], against=["greedy"])
    Path("t/replies.sqlite").unlink()
    study([Model(lambda user: '{"intent": "hold"}').prompt()], against=["greedy", "noisy"])
    assert {e["reply"] for e in tournament_transcript("t", "neighbour", "greedy", 0)} == {None}
    assert all(e["reply"] for e in tournament_transcript("t", "neighbour", "noisy", 0))


def test_a_transcript_keeps_its_own_reply_when_another_is_bought_under_its_key():
    def answer(text, finish):
        choice = {"message": {"content": text}, "finish_reason": finish}
        return Raw(json.dumps({"choices": [choice]}).encode())

    with ModelServer() as server:
        for limit, script in [
            (500, answer(VALID + " as", "length")),
            (900, answer("{}", "stop")),
            (500, None),
        ]:
            server.script = script
            study([load_policy("llm:sheriff", max_tokens=limit, **server.options())], episodes=1)
    assert {e["reply"] for e in tournament_transcript("t", "sheriff", "grim", 0)} == {VALID + " as"}


def test_games_from_before_an_edit_are_not_passed_off_as_the_edited_players():
    def model(system, user):
        return json.dumps({"intent": "take_any" if "Always steal." in user else "take_mine"})

    def run(strategy, reply, **limits):
        opponent = {"edited": lambda seen: reply}
        study([PromptPolicy(strategy, function=model)], against=opponent, episodes=3, **limits)
        return decisions("t")

    assert len(run("Never steal.", "hold")) == 18
    assert set(run("Always steal.", "hold", max_requests=7).intent) == {"take_any"}
    export_tournament("t", "rows", test_every=0)
    rows = [json.loads(line) for line in Path("rows/train.jsonl").read_text().splitlines()]
    assert {row["intent"] for row in rows} == {"take_any"}
    assert set(run("Never steal.", "take_any", max_requests=5).their_intent) == {"take_any"}
