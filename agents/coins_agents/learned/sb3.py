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

ACTOR_CRITIC, Q_LEARNER = "stable_baselines3.common.policies", "stable_baselines3.dqn.policies"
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
    """A copy of a model that is no plain MLP, asked a room at a time so that batches don't matter.

    An LSTM's hidden and cell states travel in `view.memory`.
    """

    def __init__(self, model: Any, normalizer: Any, name: str) -> None:
        # deepcopy refuses the tensors that training leaves in a policy.
        import cloudpickle  # type: ignore[import-untyped]

        bare = copy.copy(model)
        vars(bare).update(dict.fromkeys(TRAINING_ONLY))
        self._model = pickle.loads(cloudpickle.dumps(bare))
        self._statistics = normalizer and (
            normalizer.obs_rms.mean.copy(),
            np.sqrt(normalizer.obs_rms.var + normalizer.epsilon),
            normalizer.clip_obs,
        )
        self._state_shape = (2, *getattr(model.policy, "lstm_hidden_state_shape", [0]))
        self.name, self.memory_size = name, int(np.prod(self._state_shape))

    def __call__(self, view: View) -> Orders:
        seen, memory = view.flat(), view.memory.copy()
        if self._statistics:
            mean, spread, limit = self._statistics
            seen = np.clip((seen - mean) / spread, -limit, limit).astype(np.float32)
        intents = np.empty(len(view), np.int64)
        for room, row in enumerate(seen):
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
    """A policy that plays `model.predict(…, deterministic=True)`, for the model as it is now."""
    spaces = model.observation_space.shape, getattr(model.action_space, "n", None)
    if spaces != ((flat.SIZE,), len(Intent)):
        raise CoinsError("This model was not made for the observations and actions of Coins.")
    if "action_masks" in inspect.signature(model.predict).parameters:
        raise CoinsError(f"Cannot use this model. {MASKED}")
    policy, name, normalizer = model.policy, type(model).__name__.lower(), _normalizer(model)
    family = type(policy).__module__
    activation = getattr(getattr(policy, "activation_fn", None), "__name__", "").lower()
    if (
        family in DEFAULT_ACTIVATIONS
        and policy.features_extractor_class.__name__ == "FlattenExtractor"
        and activation in ACTIVATIONS
        and not normalizer
    ):
        return _network(policy.state_dict(), family, activation, name)
    return Predictor(model, normalizer, name)


def _normalizer(model: Any) -> Any:
    """The VecNormalize that its observations went through, if any."""
    wrapper, last, unwrapped = (
        model.get_vec_normalize_env(),
        model._last_obs,
        model._last_original_obs,
    )
    if wrapper and wrapper.norm_obs:
        blank = model.num_timesteps and wrapper.obs_rms.count < model.n_envs + 1
        altered = blank or (unwrapped is not None and not _is_unaltered(unwrapped))
    elif last is not None:
        altered = not _is_unaltered(last)
    else:  # `load(env=…)` drops it. An on-policy model has the other only from a VecNormalize.
        altered = not wrapper and unwrapped is not None and hasattr(model, "rollout_buffer")
    if altered:
        raise CoinsError(f"Cannot use this model. {ALTERED}")
    return wrapper if wrapper and wrapper.norm_obs else None


def _is_unaltered(observations: Floats) -> bool:
    """Whether the game could have given these, (rooms, size)."""
    space, board = flat.observation_space(), observations[:, flat.SLICES["board"]]
    within = (space.low <= observations) & (observations <= space.high)
    return bool(within.all() and (board == board.round()).all())


def from_sb3_zip(archive: zipfile.ZipFile, name: str) -> Network:
    """Beside each pickle in `data`, SB3 writes what it holds as text. No pickle is run."""
    require_extra("train", "torch")
    import torch

    data, packed = json.loads(read_member(archive, "data")), read_member(archive, "policy.pth")
    family, options = data["policy_class"].get("__module__"), data["policy_kwargs"]
    extractor = _class_name(options.get("features_extractor_class", "FlattenExtractor"))
    if family == "sb3_contrib.common.maskable.policies":
        raise CoinsError(MASKED)
    if (last := _last_observations(data)) is not None:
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
    return _network(tensors, family, activation.lower(), name)


def _last_observations(data: Mapping[str, Any]) -> Floats | None:
    """The last that the model was shown: the bytes of that size among the opcodes of a pickle."""
    if saved := data.get("_last_obs"):
        for _, value, _ in pickletools.genops(base64.b64decode(saved[":serialized:"])):
            if (
                isinstance(value, bytes | bytearray)
                and len(value) == 4 * flat.SIZE * data["n_envs"]
            ):
                return np.frombuffer(value, np.float32).reshape(-1, flat.SIZE)
    return None


def _class_name(text: str) -> str:
    """`ReLU`, from `<class 'torch.nn.modules.activation.ReLU'>`."""
    return text.removesuffix("'>").rpartition(".")[2]


def _network(tensors: Mapping[str, Any], family: str, activation: str, name: str) -> Network:
    """A state dict lists the layers in the order in which they act."""
    weights, biases = (
        [
            tensor.cpu().float().numpy().copy()
            for key, tensor in tensors.items()
            if key.startswith(ACTING_LAYERS) and key.endswith(kind)
        ]
        for kind in (".weight", ".bias")
    )
    return Network(weights, biases, activation, name, action_values=family == Q_LEARNER)
