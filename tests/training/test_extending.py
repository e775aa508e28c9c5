"""`train` from Python, with algorithms, networks and partners of the user's own."""

import inspect
import json
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from coins_agents import load_policy, play, play_many
from coins_benchmarks import run_tournament
from coins_env import OBSERVATION_FIELDS, CoinsError, Config, Intent, Observer, observing
from coins_training import load_run, train
from coins_training.evaluation import match
from coins_training.games import game_of
from coins_training.native import PPO, AdvantageAlignment, as_policy
from tests.training import users_code
from tests.training.users_code import LSTM, Anchored, TwoTowers

TINY = {"trainer": "native", "steps": 384, "envs": 8, "minibatch": 32, "hidden": [8]}
TINY |= {"evaluation_seeds": 3, "stages": 2, "config": {"min_beats": 3, "max_beats": 6}}

pytestmark = pytest.mark.usefixtures("no_pictures", "coins")


def tiny(out="run", **keys):
    return train(out=out, **TINY | keys)


def arrays(path):
    with np.load(path, allow_pickle=False) as stored:
        return {name: stored[name].tolist() for name in stored}


def stop(_figures):
    raise KeyboardInterrupt


class Warnings(Observer, list):
    def warning(self, text):
        self.append(text)


def test_train_does_what_the_command_does(coins, capsys):
    stages = []
    Path("r.toml").write_text(
        'network = "mlp"\nenvs = 8\nminibatch = 8\nevaluation_seeds = 2\nsampled = true'
    )
    run = train("r.toml", out="a", steps=128, seed=np.int64(3), callback=stages.append)
    assert capsys.readouterr().out == ""
    coins("train", "--recipe", "r.toml", "--steps", 128, "--seed", 3, "--out", "b")
    for name in ("recipe.toml", "policy.npz", "results.json"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    stored = json.loads(Path("a/results.json").read_text())
    assert (run.results, run.curve, run.partner) == (stored["results"], stored["curve"], None)
    assert run.policy.identity == load_policy("sampled:a/policy.npz").identity
    assert load_run("a").policy.identity == run.policy.identity
    assert [each["steps"] for each in stages] == [point["steps"] for point in run.curve]
    assert stages[-1]["score/greedy"] == run.curve[-1]["results"]["greedy"]["score"]


def test_keys_may_be_python_objects():
    rival = tiny("rival").policy
    config = Config("harsh", min_beats=3, max_beats=4)
    keys = {"hidden": (4, 4), "config": config, "reward": lambda mine, theirs: mine - theirs}
    with pytest.raises(KeyboardInterrupt):
        tiny(**keys, opponents=[rival, "self"], callback=stop)
    with pytest.raises(CoinsError, match="was passed to this run from Python"):
        train(out="run", resume=True)
    assert tiny(**keys, opponents=[rival, "self"], resume=True).recipe.coins_config == config


@pytest.mark.parametrize("network", ["mlp", "gru", LSTM])
def test_a_loss_of_zero_leaves_the_weights_as_they_began(network):
    class Idle(PPO):
        def loss(self, batch):
            return 0 * super().loss(batch)

    tiny("idle", network=network, algorithm=Idle)
    tiny("untrained", network=network, learning_rate=0)
    tiny("trained", network=network)
    idle, untrained, trained = (arrays(f"{n}/policy.npz") for n in ("idle", "untrained", "trained"))
    assert idle == untrained != trained


def test_every_term_of_a_loss_and_every_hook_counts():
    class Decayed(PPO):
        def loss(self, batch):
            return super().loss(batch) + sum(w.square().sum() for w in self.network.parameters())

    class SecondPass(PPO):
        def loss(self, batch):
            return super().loss(batch) + self.network(-batch.observations)[1].square().mean()

    class SecondOrder(PPO):
        def loss(self, batch):
            weights = list(self.network.parameters())
            gradients = torch.autograd.grad(super().loss(batch), weights, create_graph=True)
            return sum(gradient.square().sum() for gradient in gradients)

    class Contrary(PPO):
        def advantages(self, rollout):
            return -super().advantages(rollout)

    class Spiteful(PPO):
        def rewards(self, rollout):
            return -rollout.other_rewards

    kinds = PPO, Decayed, SecondPass, SecondOrder, Contrary, Spiteful
    runs = [tiny(kind.__name__, algorithm=kind, stages=1) for kind in kinds]
    weights = [run.policy.weights[0] for run in runs]
    assert all(np.abs(each - weights[0]).max() > 1e-3 for each in weights[1:])


def test_users_code_resumes_after_a_kill_to_the_same_weights_and_enters_a_tournament():
    shutil.copy(users_code.__file__, "mine.py")
    keys = TINY | {"stages": 3, "opponents": ["self", "league"], "settings": {"pull": 0.2}}
    keys |= {"algorithm": "py:mine.py:Anchored", "partner": {"network": "py:mine.py:LSTM"}}
    script = f"""
        import os
        from coins_training import train
        kill = lambda figures: figures["steps"] == 256 and os.kill(os.getpid(), 9)
        train(out="killed", resume=True, callback=kill, **{keys})
    """
    killed = subprocess.run([sys.executable, "-c", textwrap.dedent(script)])
    assert killed.returncode == -signal.SIGKILL
    stages = []
    resumed = train(out="killed", resume=True, callback=stages.append, **keys)
    whole = train(out="whole", **keys)
    assert [stage["steps"] for stage in stages] == [384]
    assert stages[0]["partner/train/distance"] > 0
    for name in ("policy.npz", "partner.npz"):
        assert arrays(f"killed/{name}") == arrays(f"whole/{name}")
    assert (resumed.results, resumed.partner_curve) == (whole.results, whole.partner_curve)

    summary = run_tournament([resumed.policy, resumed.partner, "greedy"], out="cup", episodes=2)
    assert {each["name"] for each in summary["entrants"]} == {"killed", "killed-partner", "greedy"}


@pytest.mark.parametrize(("game", "sizes"), [("coins", (64, 5)), ("classic", (36, 4))])
def test_an_algorithm_is_told_the_sizes_of_its_network(tmp_path, game, sizes):
    seen = set()

    class Sized(PPO):
        def loss(self, batch):
            seen.add((self.recipe.input_size, self.recipe.action_count))
            seen.add((batch.observations.shape[1], self.predict(batch).logits.shape[1]))
            return super().loss(batch)

    quick = {"steps": 64, "envs": 8, "minibatch": 32, "stages": 1, "evaluation_seeds": 2}
    train(out=tmp_path, algorithm=Sized, game=game, **quick)
    assert seen == {sizes}


def test_the_manual_prints_the_alignment_that_ships():
    page = Path(__file__).parents[2] / "docs/algorithms.md"
    assert inspect.getsource(AdvantageAlignment.advantages) in page.read_text()


def test_a_gru_learns_what_needs_memory_and_a_plain_network_cannot():
    class Recall(PPO):
        """Pays for holding if, and only if, the other cog was in the top half a beat earlier."""

        def rewards(self, rollout):
            was_up = rollout.observations[..., OBSERVATION_FIELDS["their_y"].start].roll(1, 0) < 0
            is_up = was_up.roll(-1, 0)
            paid = (rollout.actions == Intent.HOLD) == was_up
            paid[0] = False
            moved = (was_up != is_up)[1:]  # where what it sees now would mislead it
            self.metrics["right"] = paid[1:][moved].float().mean()
            return paid.float()

    keys = {"steps": 100_000, "envs": 128, "minibatch": 256, "hidden": [32], "gru_size": 8}
    keys |= {"inputs": 32, "gamma": 0, "learning_rate": 0.02, "entropy": 0.01, "stages": 1}
    keys |= {"opponents": "greedy", "config": {}, "algorithm": Recall, "standardize": True}
    figures = []
    for network in ("mlp", "gru"):
        tiny(network, network=network, callback=figures.append, **keys)
    assert figures[0]["train/right"] < 0.65 < 0.85 < figures[1]["train/right"]


def test_a_gru_resumes_and_plays_without_torch_on_every_road():
    keys = {"network": "gru", "opponents": ["self", "league"], "learning_rate": 0.05}
    with pytest.raises(KeyboardInterrupt):
        tiny(**keys, callback=stop)
    run = tiny(**keys, resume=True)
    assert run.policy.identity == tiny("whole", **keys).policy.identity
    script = """
        import sys
        from coins_agents import play
        from coins_benchmarks import review_replay, run_tournament
        replay = play("sampled:run/policy.npz", "greedy", seed=7, min_beats=3, max_beats=3)
        run_tournament(["learned:run/policy.npz", "greedy"], out="cup", episodes=2)
        review_replay(replay, "sampled:run/policy.npz", seat=1)
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


@pytest.mark.parametrize("network", ["gru", LSTM, TwoTowers])
def test_a_game_is_the_same_alone_and_in_a_batch(network):
    policy = tiny(network=network, sampled=True, learning_rate=0.05).policy
    batch = play_many(policy, policy, seeds=range(140))
    for seed in (0, 77, 139):
        alone = play_many(policy, policy, seeds=[seed])
        assert np.array_equal(alone.intents[0], batch.intents[seed])


def test_a_module_becomes_a_policy_in_one_call():
    module = TwoTowers(30, 5)
    module.actor[2].bias.data[1] = 100
    policy = as_policy(module, inputs=30)
    assert policy.identity == as_policy(module, inputs=30).identity is not None
    module.actor[2].bias.data[2] = 200
    assert policy.identity != as_policy(module, inputs=30).identity
    assert set(play_many(policy, "greedy", seeds=[0]).intents[0, 0]) <= {1, -1}
    assert play(as_policy(LSTM(64, 5), name="mine"), "greedy")["policyNames"][0] == "mine"
    with pytest.raises(CoinsError, match=r"TwoTowers must map observations \(7, 64\)"):
        as_policy(module)


def test_a_users_weights_load_only_with_their_code():
    def make(inputs, actions):
        return TwoTowers(inputs, actions)

    run = tiny(network=make, standardize=True)
    with pytest.raises(CoinsError, match="load_run"):
        load_policy("learned:run/policy.npz")
    with pytest.raises(CoinsError, match="make was passed to this run from Python"):
        load_run("run")
    with pytest.raises(CoinsError, match="do not fit"):
        load_run("run", network=LSTM)
    assert load_run("run", network=make).policy.identity == run.policy.identity


def test_two_learners_are_saved_evaluated_and_logged_apart(coins):
    run = tiny(alignment=0.1, partner={"alignment": 0, "hidden": [5], "sampled": True})
    partner = load_policy("sampled:run/partner.npz")
    assert (partner.identity, partner.name) == (run.partner.identity, "run-partner-sampled")
    assert (len(run.policy.biases[0]), len(partner.biases[0])) == (8, 5)
    assert run.partner_results["partner"] == match(partner, run.policy, game_of(run.recipe), 3)
    assert run.results["partner"]["their_score"] == run.partner_results["partner"]["score"]
    logged = EventAccumulator("run/tensorboard").Reload().Scalars("partner/score/training")
    scores = [point["training_score"] for point in run.partner_curve]
    assert [event.value for event in logged] == pytest.approx(scores)
    shown = coins("train", "--out", "run", "--resume").out
    assert "Its partner" in shown and "learned:run/policy.npz sampled:run/partner.npz" in shown


def test_each_learner_follows_its_own_settings():
    both = tiny("both", partner={"learning_rate": 0})
    neither = tiny("neither", partner={}, learning_rate=0)
    assert both.partner.identity == neither.partner.identity != neither.policy.identity
    assert both.policy.identity != neither.policy.identity


def test_a_recipe_finds_code_beside_it_and_notices_an_edit(coins, monkeypatch):
    Path("study").mkdir()
    code = "from coins_training.native import PPO\nclass Mine(PPO):\n    size = 1\n"
    Path("study/my algorithm.py").write_text(code, encoding="utf-8-sig", newline="\r\n")
    Path("study/r.toml").write_text('algorithm = " PY: my algorithm.py : Mine"\n')
    with pytest.raises(KeyboardInterrupt):
        train(Path("study/r.toml"), out="run", callback=stop, **TINY)
    monkeypatch.chdir("run")
    Path("../study/my algorithm.py").write_text(code.replace("1", "2"))
    assert "Mine has changed" in coins("train", "--out", ".", "--resume").err
    Path("../study/my algorithm.py").write_text(code, encoding="utf-8-sig")
    assert coins("train", "--out", ".", "--resume").code == 0


def test_what_would_be_ignored_or_lost_is_announced():
    class Logging(PPO):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.log = Path("log")

    with observing(warnings := Warnings()):
        tiny(algorithm=Logging, alignment=0.1, opponents="self")
    assert len(warnings) == 2
    assert "alignment = 0.1 has no effect" in warnings[0]
    assert "Logging.log holds a" in warnings[1]


def test_the_callers_random_streams_are_left_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].tolist()
    tiny(algorithm=Anchored, network=LSTM)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert np.random.get_state()[1].tolist() == before[1]


@pytest.mark.parametrize(
    ("method", "spoil", "message"),
    [
        ("loss", lambda loss: loss * float("nan"), "Spoiled.loss is not finite, 67%"),
        ("loss", lambda loss: loss + float("inf"), "Spoiled.loss is not finite"),
        ("loss", lambda loss: (0 * loss).sqrt(), "Spoiled.loss is not finite|gradient of Spoiled"),
        ("loss", lambda loss: loss.expand(3), r"Spoiled.loss must return .* \(\), not \(3,\)"),
        ("loss", lambda loss: loss.item(), "Spoiled.loss must return .* not float"),
        ("loss", lambda loss: loss.detach(), "Spoiled.loss does not depend on the weights"),
        ("advantages", lambda each: each / 0, "Spoiled.advantages is not finite"),
        ("advantages", lambda each: each.flatten(), r"shape \(8, 8\), not \(64,\)"),
        ("rewards", lambda each: None, "Spoiled.rewards must return .* not NoneType"),
    ],
)
def test_a_bad_result_is_named_and_the_last_checkpoint_stays_whole(method, spoil, message):
    broken = True

    def override(self, argument):
        result = getattr(PPO, method)(self, argument)
        return spoil(result) if broken and self.progress > 0.6 else result

    kind = type("Spoiled", (PPO,), {method: override})
    saved = []
    with pytest.raises(CoinsError, match=message):
        tiny(
            algorithm=kind, callback=lambda _: saved.append(Path("run/checkpoint.pt").read_bytes())
        )
    assert [Path("run/checkpoint.pt").read_bytes()] == saved
    broken = False
    assert tiny(algorithm=kind, resume=True).curve[-1]["steps"] == 384


class Forgetful(LSTM):
    def forward(self, observations, state):
        return super().forward(observations, state)[:2]


class Overflowing(TwoTowers):
    def forward(self, observations):
        return super().forward(observations / 0)


class Stubborn(PPO):
    def __init__(self, recipe, network):
        pass


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"network": lambda i, a: TwoTowers(i, 4)},
            r"TwoTowers .* logits \(7, 5\).* gave \(7, 4\)",
        ),
        ({"network": lambda i, a: TwoTowers(3, a)}, "TwoTowers .* raised RuntimeError"),
        ({"network": nn.Linear}, r"Linear .* values \(7,\). It gave \(7, 5\)"),
        ({"network": Forgetful}, r"Forgetful .* state \(7, 12\)"),
        ({"network": lambda: None}, "function of `inputs` and `actions`"),
        ({"network": lambda i, a: "gru"}, "is a str, not a torch module"),
        ({"network": TwoTowers(64, 5)}, "such as the class TwoTowers"),
        ({"network": "lstm"}, "Unknown network"),
        ({"network": "gru", "minibatch": 4}, "multiple of rollout"),
        ({"network": "gru", "hidden": []}, "at least one"),
        ({"algorithm": dict}, "must be a subclass"),
        ({"algorithm": len}, "subclass of PPO itself"),
        ({"algorithm": Stubborn}, "must pass its arguments on"),
        ({"algorithm": "py:nowhere.py:Mine"}, "Cannot import nowhere.py"),
        ({"algorithm": "py:nowhere.py"}, "py:file.py:Name"),
        ({"algorithm": Anchored, "trainer": "sb3"}, 'needs trainer = "native"'),
        ({"algorithm": Anchored, "settings": {"pul": 1}}, "Did you mean 'pull'"),
        ({"algorithm": Anchored, "settings": {"pull": [1, 2]}}, "one recipe for each"),
        ({"settings": {"pull": 1}}, "PPO has no class attributes"),
        ({"partner": {"envs": 4}}, "share 'envs'"),
        ({"partner": {"gama": 1}}, "In partner: .* Did you mean 'gamma'"),
        ({"partner": {}, "opponents": "greedy"}, "put self among"),
        ({"partner": "greedy"}, "partner"),
        ({"stepz": 5}, "Did you mean 'steps'"),
        ({"seeds": 10}, r"as in range\(10\)"),
        ({"seeds": [0], "callback": print}, "for one run"),
        ({"recipe": {"steps": 1}}, "a name or a file"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(keys, message):
    with pytest.raises(CoinsError, match=message):
        tiny(**keys)
    assert not Path("run").exists()


def test_a_network_that_overflows_is_named():
    with pytest.raises(CoinsError, match="network Overflowing gave logits or values that are not"):
        tiny(network=Overflowing)
