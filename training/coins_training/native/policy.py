"""Turning a torch network into a `Policy`."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from coins_agents.learned import Network
from coins_agents.learned import classic as learned_classic
from coins_agents.learned.gru import GRU
from coins_agents.learned.network import TrainedPolicy, sample_actions, state_in
from coins_agents.learned.weights import MODULE_FORMAT, from_arrays
from coins_env import CoinsError, Config, Orders, Policy, View
from coins_env.observations import flat
from coins_env.support.arrays import Floats
from coins_training.games import Classic, Coins, GameSetup
from coins_training.native.network import MLP, RecurrentMLP, check_network, state_size_of, step
from coins_training.native.rollout import InputScale
from coins_training.trainer import one_thread, seeded
from coins_training.user_code import source_digest

BLOCK = 128  # rows in each call of a user's module


def export_built_in(
    network: MLP | RecurrentMLP, game: GameSetup, activation: str, scale: InputScale | None
) -> TrainedPolicy:
    """Return a copy of a built-in network without its value, which plays without torch."""
    layers = [*network.layers, network.head]
    weights = [layer.state_dict()["weight"].numpy().copy() for layer in layers]
    biases = [layer.state_dict()["bias"].numpy().copy() for layer in layers]
    if scale:  # the first layer takes over the standardising
        weights[0] /= scale.std
        biases[0] -= weights[0] @ scale.mean
    weights[-1] = weights[-1][:-1]
    biases[-1] = biases[-1][:-1]
    gru = None
    if isinstance(network, RecurrentMLP):
        gru = GRU(*(tensor.numpy() for tensor in network.gru.state_dict().values()))
    if isinstance(game, Classic):
        return learned_classic.ClassicNetwork(weights, biases, activation, "ppo", gru=gru)
    return Network.padded(weights, biases, activation, "ppo", gru)


@dataclass(frozen=True, eq=False)
class _WrappedModule(TrainedPolicy):
    """A user's torch module as a policy. A recurrent one's state is the policy's memory."""

    module: nn.Module = field(repr=False)
    game: GameSetup = field(repr=False)
    inputs: int
    name: str
    sampled: bool = False
    scale: InputScale | None = field(default=None, repr=False)
    spec: str = ""  # the recipe's `network`, which made the module

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory_size", state_size_of(self.module))
        object.__setattr__(self, "identity", self._identity())

    def forward(self, observations: Floats, state: Floats) -> tuple[Floats, Floats]:
        """Return the logits and the next state, with a row for each room.

        Torch rounds differently for each size of batch, so the module always gets `BLOCK` rows.
        """
        count = len(observations)
        if self.scale:
            observations = (observations - self.scale.mean) / self.scale.std
        with one_thread(), torch.no_grad():
            blocks = zip(_blocks(observations), _blocks(state), strict=True)
            outputs = [step(self.module, *block) for block in blocks]
            logits, _, states = (torch.cat(parts)[:count] for parts in zip(*outputs, strict=True))
        if not logits.amax(dim=1).isfinite().all():
            raise CoinsError(f"The module of {self.name!r} gave logits that are not finite.")
        return logits.numpy(), states.numpy()

    def arrays(self) -> dict[str, Any]:
        return module_arrays(self.module, self.game, self.spec, self.inputs, self.scale)

    def _identity(self) -> str | None:
        """Return a digest of the weights, the code and the settings, if the code can be found."""
        facts: list[object] = [self.sampled, self.inputs]
        for part in self.module.modules():
            kind = type(part)
            if not kind.__module__.startswith(("torch.", "coins_training.")):
                code = source_digest(kind)
                if code is None:
                    return None
                facts.append(code)
            plain = {k: v for k, v in vars(part).items() if isinstance(v, int | float | str)}
            facts += [kind.__name__, plain]
        digest = hashlib.sha256(repr(facts).encode())
        for value in self.arrays().values():
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
        return f"module-{digest.hexdigest()[:16]}"


@dataclass(frozen=True, eq=False)
class ModulePolicy(_WrappedModule, Policy):
    """A user's module as a policy of Coins."""

    microseconds = 5

    def __call__(self, view: View) -> Orders:
        state = state_in(view, self.memory_size)[:, : self.memory_size]
        logits, state = self.forward(view.flat(self.inputs), state)
        intents = sample_actions(logits.T, view.luck) if self.sampled else logits.argmax(axis=1)
        return Orders(intents, memory=state if self.memory_size else None)


@dataclass(frozen=True, eq=False)
class ClassicModulePolicy(_WrappedModule, learned_classic.TrainedClassicPolicy):
    """A user's module as a policy of the classic game."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "size", learned_classic.board_size(self.inputs))


def _blocks(rows: Floats) -> torch.Tensor:
    """Return the rows as (blocks, BLOCK, columns), filled up with zeros."""
    count = max(-(-len(rows) // BLOCK), 1)
    padded = np.zeros((count * BLOCK, rows.shape[1]), np.float32)
    padded[: len(rows)] = rows
    return torch.from_numpy(padded).view(count, BLOCK, rows.shape[1])


def as_policy(
    module: nn.Module, inputs: int = 64, sampled: bool = False, name: str | None = None
) -> Policy:
    """Return a policy that plays a copy of a torch module on the first `inputs` floats.

    The module is called as the trainer calls a network. The policy plays the highest logit or,
    if `sampled`, draws from the softmax.
    """
    kind = type(module).__name__
    checked = check_network(copy.deepcopy(module), kind, flat.check_size(inputs), Coins.actions)
    return ModulePolicy(checked, Coins(Config()), inputs, name or kind.lower(), sampled)


def module_arrays(
    module: nn.Module, game: GameSetup, spec: str, inputs: int, scale: InputScale | None
) -> dict[str, Any]:
    """Return what the weights file of a user's module holds."""
    arrays: dict[str, Any] = {
        "format": MODULE_FORMAT,
        "observation_version": game.observation_version,
        "network": spec,
        "inputs": inputs,
    }
    if scale:
        arrays |= {"input_mean": scale.mean, "input_std": scale.std}
    return arrays | {f"module.{key}": each.numpy() for key, each in module.state_dict().items()}


def policy_from_arrays(
    arrays: Mapping[str, Any], game: GameSetup, code: Mapping[str, Any], name: str
) -> TrainedPolicy:
    """Return the policy that the arrays of a weights file describe.

    A user's module is made by the function in `code` that they name. No file imports anything.
    """
    if str(arrays["format"]) != MODULE_FORMAT:
        read = learned_classic.from_arrays if isinstance(game, Classic) else from_arrays
        return read(arrays, name)
    spec = str(arrays["network"])
    if spec not in code or int(arrays["observation_version"]) != game.observation_version:
        raise CoinsError(f"The stored weights are for another network or observation: {spec[:200]}")
    inputs = int(arrays["inputs"])
    with seeded(0):
        module = make_module(code[spec], spec, inputs, game.actions)
    weights = {
        key.removeprefix("module."): torch.tensor(arrays[key])
        for key in arrays
        if key.startswith("module.")
    }
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        problem = " ".join(str(error).split())
        raise CoinsError(f"The stored weights do not fit the network {spec}. {problem}") from None
    scale = InputScale(arrays["input_mean"], arrays["input_std"]) if "input_std" in arrays else None
    kind = ClassicModulePolicy if isinstance(game, Classic) else ModulePolicy
    return kind(module, game, inputs, name, scale=scale, spec=spec)


def make_module(make: Callable[..., Any], spec: str, inputs: int, actions: int) -> nn.Module:
    """Return the checked module that a user's function makes."""
    rule = "must be a function of `inputs` and `actions` that makes a new module"
    if isinstance(make, nn.Module):
        raise CoinsError(f"The network {spec} {rule}. It is a module: give its class.")
    try:
        module = make(inputs, actions)
    except Exception as error:
        raise CoinsError(
            f"The network {spec} {rule}. It raised {type(error).__name__}: {error}"
        ) from error
    return check_network(module, f"{type(module).__name__} ({spec})", inputs, actions)
