"""`hf:` models, on a tiny random one."""

import importlib.util
import json
import time

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from coins_agents import load_policy, play, play_many
from coins_agents.llm import chat_text, tally
from coins_agents.llm.providers.local.likelihood import Scorer
from coins_agents.llm.text.framing import SHIPPED, read_framing
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError, Intent, Order
from tests.agents.prompting import beats, orders_of, view_of
from tests.tiny_model import save_tiny_model


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def passes(monkeypatch):
    """How many prompts each pass of the model was for."""
    sizes, score = [], Scorer.log_likelihoods
    counted = lambda self, choices: sizes.append(len(choices)) or score(self, choices)  # noqa: E731
    monkeypatch.setattr(Scorer, "log_likelihoods", counted)
    return sizes


def local(folder, **options):
    return load_policy("llm:sheriff", model=f"hf:{folder}", **{"framing": "compact", **options})


def intents(policy, seeds=range(8)):
    return play_many(policy, "random", seeds=seeds, **beats(5)).intents[:, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["take_mine", "take_any", "take_theirs", "guard", "hold"],
        ["go", "go on", "stop a", "stop b", "z"],
    ],
)
def test_likelihoods_are_the_models_own_up_to_the_deciding_token(tmp_path, names):
    model, tokenizer = save_tiny_model(tmp_path)
    scorer, replies = Scorer(model, tokenizer), [json.dumps({"intent": name}) for name in names]
    prompts = [Prompt("Rules.", f"Beat {'i' * length}") for length in (9, 1, 4)]
    found = scorer.log_likelihoods([scorer.encode(prompt, replies) for prompt in prompts])
    for prompt, row in zip(prompts, found, strict=True):
        start = f'<system>Rules.<end><user>{prompt.user}<end><assistant>{{"intent": "'
        for name, likelihood in zip(names, row, strict=True):
            cuts = (f'{name}"'[:n] for n in range(1, 20))
            cut = next(c for c in cuts if sum(f'{other}"'.startswith(c) for other in names) == 1)
            tokens = torch.tensor([tokenizer(start + cut)["input_ids"]])
            odds = model(tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
            assert likelihood == pytest.approx(odds[-len(cut) :].sum().item(), abs=1e-3)


def test_rooms_share_a_pass_and_play_as_they_would_alone(tmp_path, passes):
    save_tiny_model(tmp_path / "a"), save_tiny_model(tmp_path / "b")
    together = intents(local(tmp_path / "a"))
    assert max(passes) > 2 and len(np.unique(together)) > 1
    passes.clear()
    assert (intents(local(tmp_path / "b", max_in_flight=1)) == together).all()
    assert max(passes) == 1


def test_a_tournaments_games_share_passes_and_each_framing_is_recorded(coins, tmp_path, passes):
    save_tiny_model(tmp_path / "study/m")
    (tmp_path / "study/own.toml").write_text(SHIPPED["compact"].read_text().replace("Coll", "Sel"))
    entrant = '[[entrant]]\npolicy = "llm:sheriff"\nmodel = "hf:m"\nname = "{0}"\nframing = "{0}"\n'
    settings = 'episodes = 2\nagainst = "greedy"\nconfig = {min_beats = 3, max_beats = 3}\n'
    (tmp_path / "study/t.toml").write_text(
        settings + entrant.format("compact") + entrant.format("own.toml")
    )
    command = "tournament", "study/t.toml", "--out", "cup", "--max-cost", 0.01
    assert coins(*command).code == 0
    assert max(passes) > 1
    players = json.loads((tmp_path / "cup/tournament.json").read_text())["players"]
    assert players["compact"]["facts"]["framing"] == "compact"
    assert "Select coins" in players["own.toml"]["facts"]["framing_file"]
    assert "Bought" not in coins(*command).err


def test_a_close_call_is_made_again_alone(tmp_path, monkeypatch):
    def tied(self, choices):  # as if rounding in a batch favoured the last intent
        return np.tile([0, -9, -9, -9, 1e-4 if len(choices) > 1 else -1e-4], (len(choices), 1))

    save_tiny_model(tmp_path)
    monkeypatch.setattr(Scorer, "log_likelihoods", tied)
    assert (intents(local(tmp_path)) == Intent.TAKE_MINE).all()


def test_a_temperature_draws_by_the_seats_luck(tmp_path, monkeypatch):
    save_tiny_model(tmp_path)
    odds = np.log([0.64, 0.16, 0.16, 0.04, 1e-12])
    monkeypatch.setattr(Scorer, "log_likelihoods", lambda _, asked: np.tile(odds, (len(asked), 1)))
    policy = local(tmp_path, temperature=2)
    drawn = intents(policy, range(80))
    shares = np.bincount(drawn.ravel(), minlength=5) / drawn.size
    assert shares == pytest.approx(np.array([4, 2, 2, 1, 0]) / 9, abs=0.06)
    assert (intents(policy, [5]) == drawn[5]).all()


def test_no_time_or_length_limit_makes_a_fallback(tmp_path, monkeypatch):
    save_tiny_model(tmp_path, chat_template=None)
    score = Scorer.log_likelihoods
    monkeypatch.setattr(Scorer, "log_likelihoods", lambda *both: time.sleep(0.02) or score(*both))
    policy = local(tmp_path, framing=None, request_timeout=0.001, max_tokens=1)
    count = tally(play(policy, "greedy", **beats(2)), 0)
    assert (count.first_try, count.priced, count.dollars) == (2, 2, 0)
    assert count.input_tokens > 3000


def test_options_without_effect_are_not_recorded(tmp_path):
    save_tiny_model(tmp_path)
    settings = local(tmp_path, temperature=0.5, max_tokens=9).facts["settings"]
    assert settings["temperature"] == 0.5
    assert not {"max_tokens", "request_timeout", "lenient"} & settings.keys()


def test_a_lora_folder_plays_as_its_merged_model_under_its_own_framing(tmp_path):
    base, tokenizer = save_tiny_model(tmp_path / "base")
    base.name_or_path = str(tmp_path / "base")
    tuned = get_peft_model(base, LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    tuned.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    (tmp_path / "lora/framing.toml").write_text(SHIPPED["compact"].read_text())
    tuned.merge_and_unload().save_pretrained(tmp_path / "merged")
    tokenizer.save_pretrained(tmp_path / "merged")
    policy = local(tmp_path / "lora", framing=None)
    assert orders_of(play(policy, "honest", **beats(1)))[0]["framing"] == "compact"
    played = intents(policy)
    assert (played == intents(local(tmp_path / "merged"))).all()
    assert (played != intents(local(tmp_path / "base"))).any()


def test_training_a_folder_again_changes_its_identity_and_its_play(tmp_path):
    save_tiny_model(tmp_path)
    before = local(tmp_path)
    played = intents(before)
    save_tiny_model(tmp_path)
    assert local(tmp_path).identity == before.identity
    save_tiny_model(tmp_path, seed=1)
    assert local(tmp_path).identity != before.identity
    assert (intents(local(tmp_path)) != played).any()


def test_a_template_with_no_system_role_gets_both_texts(tmp_path):
    strict = "{{ raise_exception('No.') if messages[1] else messages[0].content }}"
    scorer = Scorer(*save_tiny_model(tmp_path, chat_template=strict))
    replies = [read_framing("compact").reply(Order(intent)) for intent in Intent]
    assert scorer.encode(Prompt("ab", "cde"), replies).shared == len('ab\n\ncde{"intent": "')


def test_a_prompt_that_outgrows_the_context_stops_the_game(tmp_path):
    save_tiny_model(tmp_path, context=2700)
    policy = local(tmp_path, framing="standard")
    assert tally(play(policy, "greedy", seed=7, **beats(2)), 0).own == 2
    with pytest.raises(CoinsError, match=r"27\d\d tokens is longer than its context of 2700. Use"):
        play(policy, "greedy", seed=7, **beats(20))


def test_a_models_own_code_is_never_run(coins, tmp_path):
    save_tiny_model(tmp_path / "m")
    (tmp_path / "m/code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "m/config.json").read_text())
    config["auto_map"] = {"AutoConfig": "code.Config", "AutoModelForCausalLM": "code.Model"}
    config["attn_implementation"] = "someone/kernel"
    (tmp_path / "m/config.json").write_text(json.dumps(config))
    local(tmp_path / "m")
    (tmp_path / "m/config.json").write_text(json.dumps(config | {"model_type": "novel"}))
    assert "never run" in coins("play", "llm:sheriff", "greedy", "--model", "hf:m").err
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_loaded_gets_one_line(coins, tmp_path, monkeypatch):
    def refusal(name):
        result = coins("play", "llm:sheriff", "greedy", "--model", f"hf:{name}")
        assert (result.code, result.err.count("\n")) == (1, 1), result.err
        return result.err

    for name in ("cut", "deeper"):
        save_tiny_model(tmp_path / name)
    (tmp_path / "cut/model.safetensors").write_bytes(b"\0" * 100)
    config = tmp_path / "deeper/config.json"
    config.write_text(config.read_text().replace('hidden_layers": 2', 'hidden_layers": 3'))
    assert "Check the name and the network" in refusal("nobody/nothing")
    assert "there is no folder ./a/b" in refusal("./a/b")
    assert "not a folder with a config.json" in refusal("cut/config.json")
    assert "Cannot load hf:cut" in refusal("cut")
    assert "lacks model.layers.2" in refusal("deeper")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "'local' extra" in refusal("cut")


@pytest.mark.parametrize(
    ("ending", "scored"),
    [
        ("{{ strftime_now('%d %b %Y') }}", "01 Jan 2025"),
        ("<think>\n\n", "<think>\n\n</think>\n\n"),
        ("<think></think>", "<think></think>"),
    ],
)
def test_a_template_adds_no_date_of_today_and_leaves_no_thinking_open(tmp_path, ending, scored):
    model, tokenizer = save_tiny_model(tmp_path, chat_template="{{ messages[1].content }}" + ending)
    prompt = Prompt("s", "u")
    assert chat_text(tokenizer, prompt.messages()) == "u" + scored
    replies = [read_framing("compact").reply(Order(intent)) for intent in Intent]
    shared = Scorer(model, tokenizer).encode(prompt, replies).shared
    assert shared == len("u" + scored + '{"intent": "')


@pytest.mark.parametrize("renamed", [".layers.", ".layers.1."], ids=["all", "one"])
def test_an_adapter_that_does_not_fit_is_refused(tmp_path, renamed):
    base, _ = save_tiny_model(tmp_path / "base")
    base.name_or_path = str(tmp_path / "base")
    tuned = get_peft_model(base, LoraConfig(target_modules=["v_proj"]))
    tuned.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    weights = load_file(file := tmp_path / "lora/adapter_model.safetensors")
    save_file({k.replace(renamed, f".inner{renamed}"): v for k, v in weights.items()}, file)
    with pytest.raises(CoinsError, match="does not fit its base model"):
        local(tmp_path / "lora")


def test_probabilities_are_the_frequencies_of_its_moves_at_temperature_1(tmp_path):
    save_tiny_model(tmp_path)
    orders = local(tmp_path, temperature=1, logprobs=True)(view_of(600))  # one prompt, 600 draws
    odds = orders[0].extra["attempts"][0]["probabilities"]
    expected = np.array([odds[intent.name.lower()] for intent in Intent])
    assert expected.sum() == pytest.approx(1) and expected.max() < 0.95
    assert np.bincount(orders.intents, minlength=5) / 600 == pytest.approx(expected, abs=0.06)
    assert "probabilities" not in local(tmp_path)(view_of(1))[0].extra["attempts"][0]
