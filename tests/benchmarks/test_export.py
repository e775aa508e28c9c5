"""Games as rows to fine-tune on."""

import json
import tarfile
from itertools import cycle
from pathlib import Path

import pytest

from coins_agents import load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, TextEnv
from coins_benchmarks import run_tournament
from coins_benchmarks.export import export_teacher, export_tournament
from coins_env import CoinsError, View
from tests.agents.model_server import ModelServer
from tests.agents.prompting import beats, orders_of
from tests.benchmarks.paid import Model, wilful

DATA = Path(__file__).parents[1] / "data"


def rows_of(folder, part="*"):
    files = sorted(Path(folder).glob(f"{part}.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def moody(system, user):
    """It keeps notes, needs a second try in beat 2, and never answers in beat 3."""
    if "before beat 3," in user or ("before beat 2," in user and "not be used" not in user):
        return "Hm."
    return json.dumps({"intent": "take_any", "say": "é", "notes": f"{len(user)}", "other": 1})


@pytest.mark.parametrize("framing", ["standard", "neutral", "compact"])
def test_a_teachers_rows_are_its_game_as_text_env_tells_it(tmp_path, framing):
    how = {"framing": framing, "variant": "harsh"}
    export_teacher("sampled:diplomat", tmp_path, opponents="noisy", seeds=[3, 9], **how)
    rows = [row for row in rows_of(tmp_path, "test") if row["seat"] == 1]
    played = orders_of(play("noisy", "sampled:diplomat", seed=9, variant="harsh"), 1)
    assert [row["intent"] for row in rows] == [order["intent"] for order in played]
    env = TextEnv(opponent="noisy", seat=1, strategy=f"Play like {rows[0]['policy']}.", **how)
    messages, _ = env.reset(seed=9)
    for row in rows:
        assert row["prompt"] == messages
        messages, _, over, _, info = env.step(row["completion"][0]["content"])
        assert (info["source"], info["intent"]) == ("llm", row["intent"])
    assert over


def test_the_format_is_as_it_was_stored(tmp_path):
    how = {"strategies": "Be fair.", "opponents": "greedy", "framing": "compact", **beats(2)}
    export_teacher("tit-for-tat", tmp_path, seeds=[7], **how)
    stored = [json.loads(line) for line in (DATA / "export-v1.jsonl").read_text().splitlines()]
    as_scored = {"chat_template_kwargs": {"enable_thinking": False}}
    assert rows_of(tmp_path) == [row | as_scored for row in stored]


def test_the_seed_decides_the_file_and_games_take_turns_with_strategies(coins, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"Plan {name}.")
    flags = ["--strategy", "a", "--strategy", "b", "--framing", "compact", "--out", "grim"]
    flags += ["--against", "greedy,honest", "--set", "max_beats=12"]
    result = coins("export", "grim", *flags, "--seed", 3, "--episodes", 7)
    assert "Wrote 240 training and 96 test rows" in result.out
    assert {row["seed"] for row in rows_of("grim", "train")} == {3, 5, 6, 7, 8}
    assert {row["seed"] for row in rows_of("grim", "test")} == {4, 9}
    assert sum("Plan a." in row["prompt"][1]["content"] for row in rows_of("grim")) == 168
    assert (tmp_path / "grim/framing.toml").read_text() == coins("framing", "compact").out
    assert coins("export", "grim", *flags, "--episodes", 5, "--test-every", 0).code == 0
    assert not (tmp_path / "grim/test.jsonl").exists()


@pytest.mark.parametrize("count", [5, 6])
def test_every_wording_is_taught_though_it_goes_round_with_the_seeds(tmp_path, count):
    wordings = [f"Plan {number}." for number in range(count)]
    export_teacher("grim", tmp_path, strategies=wordings, seeds=range(count), **beats(1))
    for part in ("train", "test"):
        assert all(text in (tmp_path / f"{part}.jsonl").read_text() for text in wordings)


@pytest.mark.parametrize("name", ["train.jsonl", "test.jsonl"])
def test_another_data_set_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"text": "Mine."}\n')
    with pytest.raises(CoinsError, match=f"{name} of its own"):
        export_teacher("grim", tmp_path, seeds=[0], **beats(1))
    assert rows_of(tmp_path) == [{"text": "Mine."}]


def test_a_tournaments_rows_are_what_its_model_was_asked_less_the_fallbacks(coins, tmp_path):
    asked = []
    model = lambda *texts: asked.append(texts) or moody(*texts)  # noqa: E731
    policy = PromptPolicy("Be sly.", ModelOptions(identity="m"), name="sly", function=model)
    run_tournament([policy, "honest"], against=["greedy"], out="cup", episodes=5, **beats(4))
    bought = len(asked)
    result = coins("export", "cup", "--out", "rows")
    assert "24 training and 6 test rows" in result.out and "left out: 10." in result.out
    rows = rows_of("rows")
    assert {(row["policy"], row["beat"]) for row in rows} == {("sly", 1), ("sly", 2), ("sly", 4)}
    assert {tuple(message["content"] for message in row["prompt"]) for row in rows} < set(asked)
    assert list(json.loads(rows[0]["completion"][0]["content"])) == ["intent", "say", "notes"]

    export_tournament("cup", "short", framing="neutral", intents_only=True)
    assert {row["completion"][0]["content"] for row in rows_of("short")} == {'{"intent": "K"}'}
    assert all("last round: none" in row["prompt"][1]["content"] for row in rows_of("short"))
    assert export_tournament("cup", "script", entrants="honest")["train"] == 32
    assert len(asked) == bought


def test_a_released_tournament_exports_with_its_strategy(coins):
    with tarfile.open(DATA.parent / "released/data/tournament.tar.xz") as archive:
        archive.extractall(filter="data")
    players = json.loads(Path("out/tournament.json").read_text())["players"]
    name, stored = next((name, each) for name, each in players.items() if "prompt" in each)
    assert export_tournament("out", "rows", entrants=name)["train"] > 0
    assert all(stored["prompt"] in row["prompt"][1]["content"] for row in rows_of("rows"))
    assert "Unknown entrant" in coins("export", "out", "--out", "rows", "--entrant", "x").err


def test_a_failed_export_leaves_the_last_one(tmp_path):
    export_teacher("honest", tmp_path, seeds=[0], **beats(1))
    before, answers = rows_of(tmp_path), cycle(["hold"] * 3 + ["nothing"])
    with pytest.raises(CoinsError, match="nothing"):
        export_teacher(lambda seen: next(answers), tmp_path, seeds=[0], **beats(1))
    mute = load_policy("llm:sheriff", model=lambda *_: "")
    with pytest.raises(CoinsError, match="nothing to export"):
        export_teacher(mute, tmp_path, seeds=[0], **beats(1))
    assert rows_of(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gredy"], "Did you mean 'greedy'"),
        (["runs/none"], "runs/none"),
        (["honest", "--entrant", "x"], "--entrant is for a tournament"),
        (["honest", "--episodes", 10**9], "--episodes must be"),
        (["honest", "--test-every", 1], "nothing is left to train on"),
        (["honest", "--framing", "plain"], "no framing file"),
        ([DATA, "--episodes", 3], "--episodes is for a teacher"),
        (["honest", "--out", "."], "framing.toml of its own"),
    ],
)
def test_bad_input_gets_one_line(coins, tmp_path, arguments, message):
    (tmp_path / "framing.toml").write_text("Mine.")
    result = coins("export", "--out", "rows", *arguments)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert (tmp_path / "framing.toml").read_text() == "Mine."


def as_wrapper(prompt):
    return lambda seen: vars(prompt(View.from_json(seen))[0])


@pytest.mark.parametrize("wrap", [lambda prompt: prompt, as_wrapper], ids=["prompt", "wrapper"])
def test_a_models_export_keeps_its_replies_through_a_limit_and_a_failure(tmp_path, wrap):
    def export(model, out=tmp_path / "rows", **limits):
        teacher = wrap(model.prompt(patience=0))
        return export_teacher(teacher, out, opponents="greedy", seeds=[8, 4], **beats(3), **limits)

    def failing(user):
        assert len(second.asked) <= 3
        return wilful(user)

    first, second, third, undisturbed = Model(), Model(failing), Model(), Model()
    assert export(first, max_requests=4) == {"train": 0, "test": 0, "fallbacks": 0}
    with pytest.raises(CoinsError, match="run it again"):
        export(second)
    assert (len(first.asked), rows_of(tmp_path / "rows")) == (4, [])
    assert export(third) == export(undisturbed, tmp_path / "calm")
    assert rows_of(tmp_path / "rows") == rows_of(tmp_path / "calm")
    assert len(third.asked) < len(undisturbed.asked) - 4


def test_the_export_command_quotes_and_keeps_to_a_limit(coins):
    with ModelServer() as server:
        command = ["export", "llm:sheriff", "--against", "grim", "--episodes", 1, "--out", "rows"]
        command += [*server.flags(), "--price", "1,5"]
        quote = coins(*command, "--max-cost", 0)
        assert "Expect up to" in quote.err and (quote.code, quote.out, server.requests) == (
            0,
            "",
            [],
        )
        assert "Wrote" in coins(*command).out
        asked = len(server.requests)
        assert "Wrote" in coins(*command, "--max-requests", 0).out
    assert len(server.requests) == asked == len(rows_of("rows"))
