"""The native trainer's arithmetic, against plain restatements of it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from coins_agents import load_policy
from coins_env import Config
from coins_training import train
from coins_training.evaluation import baseline_mean, evaluate
from coins_training.factory import new_trainer
from coins_training.games import Coins
from coins_training.loading import LoadedRecipe
from coins_training.native import PPO, stock_gradient
from coins_training.native.adam import FusedAdam
from coins_training.native.network import MLP
from coins_training.recipe import make_recipe

SMALL = {"trainer": "native", "envs": 6, "rollout": 10, "minibatch": 20, "hidden": [8]}
SHORT_GAMES = {"min_beats": 2, "max_beats": 6}
LSTM = "py:tests.training.users_code:LSTM"


def trainer_of(**keys):
    return new_trainer(LoadedRecipe.load(make_recipe(SMALL | keys)))


def test_gae_is_a_discounted_sum_of_td_errors_within_a_game():
    (rollout,) = trainer_of(gamma=0.9, gae_lambda=0.7, config=SHORT_GAMES).rollouts()
    assert rollout.dones.any()
    assert torch.equal(rollout.values[1:] * ~rollout.dones[:-1], rollout.next_values[:-1])
    expected = torch.zeros(10, 6)
    for time, seat in np.ndindex(10, 6):
        for k in range(time, 10):
            future = 0 if rollout.dones[k, seat] else 0.9 * rollout.next_values[k, seat]
            td_error = rollout.rewards[k, seat] + future - rollout.values[k, seat]
            expected[time, seat] += (0.9 * 0.7) ** (k - time) * td_error
            if rollout.dones[k, seat]:
                break
    torch.testing.assert_close(rollout.returns, expected + rollout.values)
    standardised = (expected - expected.mean()) / expected.std(correction=0)
    torch.testing.assert_close(rollout.gae, standardised, atol=1e-4, rtol=0)


@pytest.mark.parametrize("form", ["cut", "paper"])
def test_the_running_sums_give_the_alignment_of_the_formula(form):
    keys = {"alignment": 0.3, "alignment_decay": 0.8, "gamma": 0.9, "gae_lambda": 0.7}
    keys |= {"opponents": {"self": 2, "greedy": 1}, "config": {"min_beats": 14, "max_beats": 14}}
    trainer = trainer_of(**keys, alignment_form=form)
    rollouts = trainer.rollouts() + trainer.rollouts()  # the first game spans both
    aligned = torch.cat([trainer.algorithms[0].advantages(each) for each in rollouts])
    plain = torch.cat([each.gae for each in rollouts])
    errors = torch.cat([(r.td_errors - r.td_errors.mean()) / r.gae_std for r in rollouts])
    for t, seat in np.ndindex(20, 4):
        past = 0
        for k in range(14 if t > 13 else 0, t):
            cut = sum((0.9 * 0.7) ** (j - k) * errors[j, seat] for j in range(k, t))
            past += 0.8 ** (t - k) * (cut if form == "cut" else plain[k, seat])
        expected = plain[t, seat] + 0.3 * past * plain[t, seat ^ 1]
        assert aligned[t, seat] == pytest.approx(float(expected), abs=1e-4)
    assert torch.equal(aligned[:, 4:], plain[:, 4:])  # these two face a script


def test_two_learners_face_each_other_from_both_seats_and_keep_their_own_estimates():
    partner = {"gamma": 0.5, "prosocial": 1, "inputs": 50, "hidden": [4]}
    trainer = trainer_of(partner=partner, opponents={"self": 2, "greedy": 1})
    first, second = trainer.rollouts()
    assert (first.observations.shape[2], second.observations.shape[2]) == (64, 50)
    for one, other in ((first, second), (second, first)):
        assert torch.equal(one.other_gae[:, :4], other.gae[:, :4])
        assert torch.equal(one.other_actions[:, :4], other.actions[:, :4])
        assert not one.other_gae[:, 4:].any()
        assert len(one.observations[0, :4, 16].unique()) == 2  # where its cog starts
    assert torch.equal(second.rewards[:, :4], (first.rewards + first.other_rewards)[:, :4])


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("network", ["mlp", "gru", LSTM])
def test_minibatches_hold_each_sample_once_and_replay_the_rollout(network, shuffle):
    trainer = trainer_of(network=network, shuffle=shuffle, config=SHORT_GAMES, learning_rate=0.05)
    trainer.learn_round()
    (rollout,), (algorithm,) = trainer.rollouts(), trainer.algorithms
    assert network == "mlp" or rollout.state.any()
    numbers = []
    for batch in algorithm.minibatches(rollout, torch.arange(60.0).view(10, 6)):
        now = algorithm.predict(batch)
        torch.testing.assert_close(now.log_probs, batch.log_probs)
        torch.testing.assert_close(now.values, batch.values)
        numbers += batch.advantages.tolist()
    assert sorted(numbers) == list(range(60))


def test_the_plain_network_takes_a_whole_rollout():
    trainer = trainer_of()
    (rollout,) = trainer.rollouts()
    logits, values = trainer.actors[0].network(rollout.observations)
    chosen = logits.log_softmax(dim=-1).gather(-1, rollout.actions[..., None])[..., 0]
    torch.testing.assert_close((chosen, values), (rollout.log_probs, rollout.values))


def test_a_recurrent_state_starts_from_zeros_in_each_game():
    trainer = trainer_of(network="gru", config={"min_beats": 10, "max_beats": 10})
    trainer.rollouts()
    assert not trainer.rollouts()[0].state.any()


@pytest.mark.parametrize(
    "keys",
    [
        {"inputs": 50, "standardize": True},
        {"activation": "tanh"},
        {"hidden": []},
        {"network": "gru", "standardize": True, "hidden": [8, 7, 6], "activation": "tanh"},
        {"network": "gru", "gru_size": 70},
        {"network": LSTM, "standardize": True},
    ],
)
def test_the_exported_policy_is_the_network_that_was_trained(keys):
    trainer = trainer_of(**keys, learning_rate=0.05)
    trainer.learn_round()
    (policy,) = trainer.policies()
    observations = trainer.seats.observe()[:, : policy.inputs]
    (rollout,) = trainer.rollouts()
    logits, _ = policy.forward(observations, rollout.state.numpy())
    log_probs = torch.tensor(logits).log_softmax(dim=1)[range(6), rollout.actions[0]]
    torch.testing.assert_close(log_probs, rollout.log_probs[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("keys", [{}, {"hidden": [8, 7], "clip": 0.05}, {"hidden": []}])
def test_the_stock_gradient_is_autograds(keys):
    trainer = trainer_of(**keys, config=SHORT_GAMES, learning_rate=0.08, entropy=0.3)
    (rollout,), (algorithm,) = trainer.rollouts(), trainer.algorithms
    algorithm.update(rollout)  # so that some ratios are clipped, on either side
    batch = rollout.select(rollout.gae, slice(None), rollout.state)
    ratios = (algorithm.predict(batch).log_probs - batch.log_probs).exp()
    assert ratios.min() < 0.8 and ratios.max() > 1.2
    weights = list(algorithm.network.parameters())
    expected = torch.autograd.grad(algorithm.loss(batch), weights)
    metrics = {name: float(value) for name, value in algorithm.metrics.items()}
    algorithm.optimizer.zero_grad()
    algorithm.metrics.clear()
    stock_gradient.backward(algorithm, batch)
    torch.testing.assert_close([weight.grad for weight in weights], list(expected))
    assert algorithm.metrics == pytest.approx(metrics, rel=1e-4)


def test_the_stock_gradient_is_for_the_stock_loss_and_network_alone(monkeypatch):
    (stock,) = trainer_of(alignment=0.1, opponents="self").algorithms
    # After an edit to the definition, mend `backward`, and then copy the digests from here.
    assert stock_gradient.definition(stock) == stock_gradient.DERIVED_FROM
    assert stock_gradient.applies(stock)
    changes = {"network": LSTM}, {"network": "gru"}, {"activation": "tanh"}
    for keys in (*changes, {"algorithm": "py:tests.training.users_code:Anchored"}):
        assert not stock_gradient.applies(trainer_of(**keys).algorithms[0])
    for kind, method in ((PPO, "loss"), (PPO, "predict"), (MLP, "forward")):
        with monkeypatch.context() as patch:
            patch.setattr(kind, method, lambda *_: None)
            assert not stock_gradient.applies(stock)


def test_fused_adam_takes_the_steps_of_torchs():
    ours, theirs = (torch.ones(7, requires_grad=True) for _ in range(2))
    unused = torch.ones(1, requires_grad=True)
    settings = {"betas": (0.9, 0.99), "eps": 1e-5}
    optimizers = FusedAdam([ours, unused], **settings), torch.optim.Adam([theirs], **settings)
    for weights, optimizer in zip((ours, theirs), optimizers, strict=True):
        for step in range(5):
            optimizer.param_groups[0]["lr"] = 0.1 / (1 + step)
            optimizer.zero_grad()
            (weights * torch.arange(7)).sin().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
    assert unused == 1


def test_actions_are_drawn_from_the_networks_distribution():
    trainer = trainer_of(envs=1000)
    odds = torch.tensor([0.1, 0.4, 1e-9, 0.2, 0.3])
    trainer.algorithms[0].network.head.bias.data[:5] = odds.log()
    (rollout,) = trainer.rollouts()
    assert (rollout.actions.flatten().bincount() / 10_000).tolist() == pytest.approx(odds, abs=0.02)
    torch.testing.assert_close(rollout.log_probs, odds.log()[rollout.actions], atol=0.1, rtol=0)


def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch):
    rollouts = {}
    for present in (False, True):
        monkeypatch.setattr("coins_training.native.trainer.has_bfloat16", lambda p=present: p)
        trainer = trainer_of(bfloat16=True)
        (rollouts[present],) = trainer.rollouts()
        trainer.learn_round()
    assert torch.equal(rollouts[False].values, trainer_of().rollouts()[0].values)
    rounded, exact = rollouts[True].values[0], rollouts[False].values[0]
    assert 0 < (rounded - exact).abs().max() < 0.05


def test_the_example_rewards():
    trainer = trainer_of(algorithm="py:coins_training.native:Prosocial", settings={"care": 0.5})
    (rollout,) = trainer.rollouts()
    assert torch.equal(rollout.rewards, trainer_of(prosocial=0.5).rollouts()[0].rewards)

    settings = {"envy": 1, "guilt": 0.25, "smoothing": 0.5}
    keys = {"algorithm": "py:coins_training.native:InequityAverse", "settings": settings}
    (averse,) = trainer_of(**keys).algorithms
    mine, theirs, dones = torch.tensor([[4.0, 0, 0, 0], [0, 0, 3, 0], [0, 0, 1, 0]])[..., None]
    rollout = replace(rollout, rewards=mine, other_rewards=theirs, dones=dones.bool())
    assert averse.rewards(rollout)[:, 0].tolist() == [4 - 1, -0.5, -2, 0]  # leads: 4, 2, −2, 0


def test_the_shipped_aligned_cooperates_and_defends_itself():
    results = evaluate(load_policy("aligned"), Coins(Config()), 1000, ["self-sampled", "greedy"])
    assert load_policy("aligned").identity == load_policy("sampled:aligned").identity
    assert results["self-sampled"]["score"] >= 15
    assert results["greedy"]["their_score"] <= 6


@pytest.mark.slow
def test_alignment_makes_the_difference_between_reciprocity_and_collapse(tmp_path):
    aligned = train("aligned", out=tmp_path / "aligned", seed=7).results
    plain = train("aligned", out=tmp_path / "plain", seed=7, alignment=0).results
    assert aligned["self-sampled"]["score"] >= 15 and aligned["greedy"]["their_score"] <= 6
    assert plain["self-sampled"]["score"] < 3


@pytest.mark.slow
def test_the_fast_recipe_does_as_well_as_the_default(tmp_path):
    assert baseline_mean(train("fast", out=tmp_path).results) >= 13.3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's compiler warns of itself
def test_a_compiled_loss_learns_the_same_weights():
    trainers = [trainer_of(compile=flag, steps=180) for flag in (False, True)]
    for trainer in trainers:
        while not trainer.finished:
            trainer.learn_round()
    torch.testing.assert_close(*(each.actors[0].network.state_dict() for each in trainers))
