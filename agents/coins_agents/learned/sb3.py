"""Policies from Stable-Baselines3 models, live or saved. Only reading a zip imports torch.

A model plays as it was trained, or is refused. What stood between the game and the model in
training, such as a VecNormalize or a mask, is not saved with it.
"""

import base64
import copy
import inspect
import io
import json
import pickle
import pickletools
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from coins_agents.learned.archive import check_size, open_archive, read_member
from coins_agents.learned.network import ACTIVATIONS, Network
from coins_env import CoinsError, Intent, Orders, Policy, View
from coins_env.observations import flat
from coins_env.support.arrays import Floats
from coins_env.support.errors import require_extra

ACTOR_CRITIC = "stable_baselines3.common.policies"
Q_LEARNER = "stable_baselines3.dqn.policies"
DEFAULT_ACTIVATIONS = {ACTOR_CRITIC: "Tanh", Q_LEARNER: "ReLU"}
ACTING_LAYERS = ("mlp_extractor.policy_net.", "action_net.", "q_net.q_net.")
TRAINING_ONLY = ("env", "_vec_normalize_env", "rollout_buffer", "replay_buffer", "_logger")

MASKED = (
    "It was trained under a mask, which only your code knows. Write a Policy that returns "
    "Orders(model.predict(view.flat(), action_masks=your_masks, deterministic=True)[0])."
)
ALTERED = (
    "It was trained on altered observations, and does not hold how they were altered. If that was "
    "VecNormalize, load it as in PPO.load(file, env=VecNormalize.load(statistics, env)) and pass "
    "the model itself. Otherwise write a Policy that alters view.flat() and calls model.predict."
)


class Predictor(Policy):
    """A policy that calls `predict` on a copy of an SB3 model that is not a plain MLP.

    It asks about one room at a time, so that batches do not matter. An LSTM's hidden and cell
    states travel in `view.memory`.
    """

    hears = False

    def __init__(self, model: Any, normalizer: Any, name: str) -> None:
        # deepcopy refuses the tensors that training leaves in a policy.
        import cloudpickle  # type: ignore[import-untyped]

        bare = copy.copy(model)
        vars(bare).update(dict.fromkeys(TRAINING_ONLY))
        self._model = pickle.loads(cloudpickle.dumps(bare))
        self._normalization = None
        if normalizer:
            spread = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon)
            self._normalization = (normalizer.obs_rms.mean.copy(), spread, normalizer.clip_obs)
        self._state_shape = (2, *getattr(model.policy, "lstm_hidden_state_shape", [0]))
        self.name = name
        self.memory_size = int(np.prod(self._state_shape))

    def __call__(self, view: View) -> Orders:
        observations = view.flat()
        memory = view.memory.copy()
        if self._normalization:
            mean, spread, limit = self._normalization
            observations = np.clip((observations - mean) / spread, -limit, limit).astype(np.float32)
        intents = np.empty(len(view), np.int64)
        for room, row in enumerate(observations):
            state = tuple(memory[room].reshape(self._state_shape)) if self.memory_size else None
            intents[room], state = self._model.predict(row, state, deterministic=True)
            if self.memory_size:
                memory[room] = np.ravel(state)
        return Orders(intents, memory=memory if self.memory_size else None)


def is_sb3_model(model: object) -> bool:
    # Whoever holds a model has imported its class already.
    base = sys.modules.get("stable_baselines3.common.base_class")
    return base is not None and isinstance(model, base.BaseAlgorithm)


def from_sb3(model: Any) -> Policy:
    """Return a policy that plays `predict(…, deterministic=True)` of the model as it is now."""
    spaces = model.observation_space.shape, getattr(model.action_space, "n", None)
    if spaces != ((flat.SIZE,), len(Intent)):
        raise CoinsError("This model was not made for the observations and actions of Coins.")
    if "action_masks" in inspect.signature(model.predict).parameters:
        raise CoinsError(f"Cannot use this model. {MASKED}")
    policy = model.policy
    name = type(model).__name__.lower()
    normalizer = _find_normalizer(model)
    family = type(policy).__module__
    activation = getattr(getattr(policy, "activation_fn", None), "__name__", "").lower()
    if (
        family in DEFAULT_ACTIVATIONS
        and policy.features_extractor_class.__name__ == "FlattenExtractor"
        and activation in ACTIVATIONS
        and not normalizer
    ):
        return _network_from_state_dict(policy.state_dict(), family, activation, name)
    return Predictor(model, normalizer, name)


def _find_normalizer(model: Any) -> Any:
    """Return the VecNormalize that a model's observations went through, or None.

    Raises CoinsError if they were altered in a way that the model does not hold.
    """
    wrapper = model.get_vec_normalize_env()
    original = model._last_original_obs
    normalizes = wrapper is not None and wrapper.norm_obs
    if normalizes:
        lost_statistics = model.num_timesteps > 0 and wrapper.obs_rms.count < model.n_envs + 1
        altered = lost_statistics or (original is not None and not _is_unaltered(original))
    elif model._last_obs is not None:
        altered = not _is_unaltered(model._last_obs)
    else:
        # `load(env=…)` drops `_last_obs`. On-policy, only a VecNormalize leaves an original.
        altered = not wrapper and original is not None and hasattr(model, "rollout_buffer")
    if altered:
        raise CoinsError(f"Cannot use this model. {ALTERED}")
    return wrapper if normalizes else None


def _is_unaltered(observations: Floats) -> bool:
    """Return whether the game itself could have given these observations, (rooms, size)."""
    space = flat.observation_space()
    board = observations[:, flat.SLICES["board"]]
    within = (space.low <= observations) & (observations <= space.high)
    return bool(within.all() and (board == board.round()).all())


def from_sb3_zip(archive: zipfile.ZipFile, name: str) -> Network:
    """Return the network in a saved SB3 model, which must be a standard MlpPolicy.

    No pickle is run: beside each one in `data`, SB3 writes what it holds as text.
    """
    require_extra("train", "torch")
    import torch

    data = json.loads(read_member(archive, "data"))
    packed = read_member(archive, "policy.pth")
    family = data["policy_class"].get("__module__")
    options = data["policy_kwargs"]
    extractor = _class_name(options.get("features_extractor_class", "FlattenExtractor"))
    if family == "sb3_contrib.common.maskable.policies":
        raise CoinsError(MASKED)
    last = _last_observations(data)
    if last is not None:
        altered = not _is_unaltered(last)
    else:
        altered = family == ACTOR_CRITIC and data.get("_last_original_obs") is not None
    if altered:
        raise CoinsError(ALTERED)
    if family not in DEFAULT_ACTIVATIONS or extractor != "FlattenExtractor":
        raise CoinsError(
            "It is not a standard MlpPolicy of PPO, A2C or DQN. "
            "If you trust it, load it with SB3 and pass the model itself."
        )
    open_archive(packed)  # torch's own format is a zip too
    tensors = torch.load(io.BytesIO(packed), map_location="cpu", weights_only=True)
    check_size(sum(4 * tensor.numel() for tensor in tensors.values()))  # views can repeat bytes
    activation = _class_name(options.get("activation_fn", DEFAULT_ACTIVATIONS[family]))
    return _network_from_state_dict(tensors, family, activation.lower(), name)


def _last_observations(data: Mapping[str, Any]) -> Floats | None:
    """Return the last observations that a saved model was shown, or None if it kept none.

    They are found by their size among the opcodes of a pickle, which is not run.
    """
    if not data.get("_last_obs"):
        return None
    pickled = base64.b64decode(data["_last_obs"][":serialized:"])
    for _, value, _ in pickletools.genops(pickled):
        if isinstance(value, bytes | bytearray) and len(value) == 4 * flat.SIZE * data["n_envs"]:
            return np.frombuffer(value, np.float32).reshape(-1, flat.SIZE)
    return None


def _class_name(text: str) -> str:
    """Return the bare name in a class's repr: `ReLU` for `<class 'torch.nn.ReLU'>`."""
    return text.removesuffix("'>").rpartition(".")[2]


def _network_from_state_dict(
    tensors: Mapping[str, Any], family: str, activation: str, name: str
) -> Network:
    """Return a Network of the layers that choose the action, in the state dict's order."""
    acting = {
        key: tensor.cpu().float().numpy()
        for key, tensor in tensors.items()
        if key.startswith(ACTING_LAYERS)
    }
    weights = [array for key, array in acting.items() if key.endswith(".weight")]
    biases = [array for key, array in acting.items() if key.endswith(".bias")]
    return Network(weights, biases, activation, name, action_values=family == Q_LEARNER)
