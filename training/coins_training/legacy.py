"""Reading the checkpoints of versions 0.1.0 and 0.2.0."""

from typing import Any

import torch
from torch.nn.utils import vector_to_parameters

from coins_agents.learned import Network
from coins_env import Intent
from coins_env.engine.saved import from_checkpoint_v1
from coins_training.native.algorithms import AdvantageAlignment
from coins_training.native.attributes import save_attributes
from coins_training.native.network import MLP
from coins_training.recipe import NativeRecipe, Recipe
from coins_training.trainer import seeded

FORMATS = ("coins.checkpoint.v1, observation 0", "coins.checkpoint.v2, observation 0")


def upgrade(state: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Return what a checkpoint in one of `FORMATS` holds, as version 3 has it."""
    if state["format"] == FORMATS[0]:
        state = _v2_from_v1(state, recipe)
    league = {}
    for number, layers in state["league"].items():
        weights, biases = ([tensor.numpy() for tensor in tensors] for tensors in layers)
        member = Network(weights, biases, recipe.activation, "league")
        league[number] = (member.arrays(), recipe.sampled)
    state = state | {"league": league, "curves": [state["curve"]]}
    if isinstance(recipe, NativeRecipe):
        state["learners"] = [_native_learner(state, recipe)]
    return state


def _v2_from_v1(state: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Return a version 1 checkpoint's contents as version 2 had them."""
    records, log, seat, opponent, *arrays = state["arrays"]
    rooms = from_checkpoint_v1(records.numpy(), log.numpy(), state["notes"])
    return state | {
        "games": (rooms, seat, opponent),
        "arrays": arrays,
        "rounds": state["counters"]["num_timesteps"] // recipe.round_steps,
        "league": dict(enumerate(state["league"], 1)),
    }


def _native_learner(state: dict[str, Any], recipe: NativeRecipe) -> dict[str, Any]:
    """Return the one learner of version 2, which kept its weights and Adam's moments flat."""
    weights, means, squares, steps = state["network"]
    with seeded(0):
        network = MLP(recipe.inputs, len(Intent), recipe.hidden, recipe.activation)
    vector_to_parameters(weights, network.parameters())
    sizes = [parameter.numel() for parameter in network.parameters()]
    moments = [
        [mean.view_as(parameter), square.view_as(parameter), torch.tensor(float(steps))]
        for parameter, mean, square in zip(
            network.parameters(), means.split(sizes), squares.split(sizes), strict=True
        )
    ]
    algorithm = AdvantageAlignment(recipe, network)
    algorithm.optimizer.load_state_dict({"state": moments})
    algorithm.random.bit_generator.state = state["stream"]
    past, reach = state["sums"]  # of the seats that play each other, which come first
    algorithm.past[: len(past)] = past
    algorithm.reach[: len(reach)] = reach
    return {
        "algorithm": save_attributes(algorithm, warn=lambda _: None),
        "network_state": torch.zeros(recipe.envs, 0),
        "recent_scores": state["recent_scores"],
    }
