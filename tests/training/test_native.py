import numpy as np
import pytest
import torch

from coins_agents import load_policy
from coins_env import Config
from coins_training.evaluation import baseline_mean, evaluate
from coins_training.recipe import make_recipe, read_recipe
from coins_training.trainers import new_learner

SMALL = {"trainer": "native", "envs": 6, "rollout": 10, "minibatch": 20, "hidden": [8]}


def pupil_of(**keys):
    return new_learner(make_recipe(SMALL | keys))


def trained(name, **changes):
    pupil = new_learner(make_recipe(read_recipe(name).model_dump() | changes))
    while not pupil.finished:
        pupil.learn_round()
    return pupil.policy()


def test_advantages_are_discounted_sums_of_surprises_within_a_game():
    pupil = pupil_of(gamma=0.9, gae_lambda=0.7, config={"min_beats": 2, "max_beats": 6})
    rollout = pupil.play()
    values, rewards, going_on = rollout.values, rollout.rewards, rollout.going_on
    assert 0 < going_on.mean() < 1
    for (beat, seat), found in np.ndenumerate(pupil.advantages(rollout)[1]):
        expected = 0
        for k in range(beat, 10):
            surprise = rewards[k, seat] + 0.9 * going_on[k, seat] * values[k + 1, seat]
            expected += (0.9 * 0.7) ** (k - beat) * (surprise - values[k, seat])
            if not going_on[k, seat]:
                break
        assert found == pytest.approx(expected, abs=1e-5)


def test_the_running_sums_give_the_alignment_of_the_formula():
    keys = {"alignment": 0.3, "alignment_decay": 0.8, "gamma": 0.9, "gae_lambda": 0.7}
    pupil, random = pupil_of(**keys, opponents={"self": 2, "greedy": 1}), np.random.default_rng(0)
    plain, surprises = random.normal(size=(2, 20, 6)).astype(np.float32)
    going_on, aligned = np.ones((20, 6), np.float32), plain.copy()
    going_on[13] = 0
    for half in (slice(0, 10), slice(10, 20)):  # the first game spans two rollouts
        pupil.align(aligned[half], surprises[half], going_on[half])
    for (t, seat), found in np.ndenumerate(aligned[:, :4]):
        past = sum(
            0.8 ** (t - k) * sum((0.9 * 0.7) ** (j - k) * surprises[j, seat] for j in range(k, t))
            for k in range(14 if t > 13 else 0, t)
        )
        assert found == pytest.approx(plain[t, seat] + 0.3 * past * plain[t, seat ^ 1], abs=1e-4)
    assert np.array_equal(aligned[:, 4:], plain[:, 4:])  # these two face a script


@pytest.mark.parametrize(
    "keys", [{"inputs": 50, "standardize": True}, {"activation": "tanh"}, {"hidden": []}]
)
def test_the_exported_network_is_the_one_that_was_trained(keys):
    pupil = pupil_of(**keys, learning_rate=0.05)
    pupil.learn_round()
    seen = pupil.seats.observe()
    logs, _ = pupil.network(pupil.network.prepare(torch.from_numpy(seen[:, : pupil.recipe.inputs])))
    exported = torch.from_numpy(pupil.policy().preferences(seen)).log_softmax(dim=1)
    torch.testing.assert_close(exported, logs.T.detach(), atol=1e-4, rtol=0)
    assert pupil.policy().inputs <= pupil.recipe.inputs


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_network_learns_as_it_would_under_autograd_and_torchs_adam(activation):
    network = pupil_of(activation=activation, hidden=[8, 7], inputs=20).network
    twin = network.parameters.clone().requires_grad_()
    optimizer = torch.optim.Adam([twin], lr=0.01, betas=(0.9, 0.99), eps=1e-5)
    stream = torch.Generator().manual_seed(0)
    for _ in range(4):
        seen, pull = torch.randn(30, 20, generator=stream), torch.randn(6, 30, generator=stream)
        network.descend((torch.vstack(network(seen)) * pull).mean(), 0.01)
        x = seen.T
        for number, (weight, bias) in enumerate(network.layers(twin)):
            x = weight @ (getattr(torch, activation)(x) if number else x) + bias
        optimizer.zero_grad()
        (torch.vstack([x[:5].log_softmax(dim=0), x[5]]) * pull).mean().backward()
        optimizer.step()
    torch.testing.assert_close(network.parameters, twin.detach())


def test_intents_are_drawn_from_the_networks_distribution():
    pupil, odds = pupil_of(envs=1000), torch.tensor([0.1, 0.4, 1e-9, 0.2, 0.3])
    pupil.network.layers(pupil.network.parameters)[-1][1][:5, 0] = odds.log()
    rollout = pupil.play()
    assert (rollout.intents.flatten().bincount() / 10_000).tolist() == pytest.approx(odds, abs=0.02)
    torch.testing.assert_close(
        rollout.log_probabilities, odds.log()[rollout.intents], atol=0.1, rtol=0
    )


def test_bfloat16_is_not_used_where_it_would_be_emulated(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert pupil_of(bfloat16=True).play().seen.dtype == torch.float32


def test_the_shipped_aligned_cooperates_and_defends_itself():
    results = evaluate(load_policy("aligned"), Config(), 1000, ["self-sampled", "greedy"])
    assert load_policy("aligned").identity == load_policy("sampled:aligned").identity
    assert results["self-sampled"]["score"] >= 15
    assert results["greedy"]["their_score"] <= 6


@pytest.mark.slow
def test_alignment_makes_the_difference_between_reciprocity_and_collapse():
    aligned = evaluate(trained("aligned", seed=7), Config(), 1000)
    plain = evaluate(trained("aligned", seed=7, alignment=0.0), Config(), 1000)
    assert aligned["self-sampled"]["score"] >= 15 and aligned["greedy"]["their_score"] <= 6
    assert plain["self-sampled"]["score"] < 3


@pytest.mark.slow
def test_the_fast_recipe_does_as_well_as_the_default():
    assert baseline_mean(evaluate(trained("fast"), Config(), 4000)) >= 13.3
