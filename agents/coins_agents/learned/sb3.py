"""Policies from Stable-Baselines3 models, live or saved. Only reading a zip imports torch."""

import io
import json
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coins_agents.learned.archive import check_size, open_archive, read_member
from coins_agents.learned.network import ACTIVATIONS, Network
from coins_env import CoinsError, Intent, Orders, Policy, View
from coins_env.observations import flat
from coins_env.support.errors import require_extra

ACTOR_CRITIC, Q_LEARNER = "stable_baselines3.common.policies", "stable_baselines3.dqn.policies"
DEFAULT_ACTIVATIONS = {ACTOR_CRITIC: "Tanh", Q_LEARNER: "ReLU"}
ACTING_LAYERS = ("mlp_extractor.policy_net.", "action_net.", "q_net.q_net.")


@dataclass(frozen=True)
class Predictor(Policy):
    """A model that is no plain MLP. It is asked a room at a time, so that batches don't matter."""

    model: Any
    name: str

    def __call__(self, view: View) -> Orders:
        seen = view.flat()
        if normalizer := self.model.get_vec_normalize_env():
            seen = normalizer.normalize_obs(seen)
        return Orders(np.array([self.model.predict(row, deterministic=True)[0] for row in seen]))


def is_sb3_model(model: object) -> bool:
    # Whoever holds a model has imported its class already.
    base = sys.modules.get("stable_baselines3.common.base_class")
    return base is not None and isinstance(model, base.BaseAlgorithm)


def from_sb3(model: Any) -> Policy:
    """A policy that plays `model.predict(…, deterministic=True)`. An MLP is copied as it is now."""
    spaces = model.observation_space.shape, getattr(model.action_space, "n", None)
    if spaces != ((flat.SIZE,), len(Intent)):
        raise CoinsError("This model was not made for the observations and actions of Coins.")
    policy, name = model.policy, type(model).__name__.lower()
    if hasattr(policy, "lstm_actor"):
        raise CoinsError("A recurrent model cannot be a policy: policies keep no episode state.")
    activation = getattr(getattr(policy, "activation_fn", None), "__name__", "").lower()
    if (
        type(policy).__module__ in DEFAULT_ACTIVATIONS
        and policy.features_extractor_class.__name__ == "FlattenExtractor"
        and activation in ACTIVATIONS
        and not getattr(model.get_vec_normalize_env(), "norm_obs", False)
    ):
        return _network(policy.state_dict(), activation, name)
    return Predictor(model, name)


def from_sb3_zip(archive: zipfile.ZipFile, name: str) -> Network:
    """Beside each pickle in `data`, SB3 writes what it holds as text. Only that text is read."""
    require_extra("train", "torch")
    import torch

    data, packed = json.loads(read_member(archive, "data")), read_member(archive, "policy.pth")
    family, options = data["policy_class"].get("__module__"), data["policy_kwargs"]
    extractor = _class_name(options.get("features_extractor_class", "FlattenExtractor"))
    how = "If you trust it, load it with SB3 and pass the model itself."
    if family not in DEFAULT_ACTIVATIONS or extractor != "FlattenExtractor":
        raise CoinsError(f"It is not a standard MlpPolicy of PPO, A2C or DQN. {how}")
    if family == ACTOR_CRITIC and data.get("_last_original_obs") is not None:
        raise CoinsError(f"It was trained under VecNormalize, whose statistics it lacks. {how}")
    open_archive(packed)  # torch's own format is a zip too
    tensors = torch.load(io.BytesIO(packed), map_location="cpu", weights_only=True)
    check_size(sum(4 * tensor.numel() for tensor in tensors.values()))  # views can repeat bytes
    activation = _class_name(options.get("activation_fn", DEFAULT_ACTIVATIONS[family]))
    return _network(tensors, activation.lower(), name)


def _class_name(text: str) -> str:
    """`ReLU`, from `<class 'torch.nn.modules.activation.ReLU'>`."""
    return text.removesuffix("'>").rpartition(".")[2]


def _network(tensors: Mapping[str, Any], activation: str, name: str) -> Network:
    """A state dict lists the layers in the order in which they act."""
    weights, biases = (
        [
            tensor.cpu().float().numpy().copy()
            for key, tensor in tensors.items()
            if key.startswith(ACTING_LAYERS) and key.endswith(kind)
        ]
        for kind in (".weight", ".bias")
    )
    return Network(weights, biases, activation, name)
