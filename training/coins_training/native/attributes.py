"""Saving and restoring the attributes of an algorithm, whatever a subclass has added.

Each value is stored as a pair of its kind and its content, in tensors and plain values only.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from coins_env import CoinsError

Stored = tuple[str, Any]

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
_PLAIN = (bool, int, float, str, type(None))


class _UnstorableError(Exception):
    """Its argument is the name of a type that a checkpoint cannot hold."""


def save_attributes(algorithm: object, warn: Callable[[str], None]) -> dict[str, Stored]:
    """Return an algorithm's attributes but its recipe, and warn of any that cannot be stored."""
    stored = {}
    for name, value in vars(algorithm).items():
        if name == "recipe":
            continue
        try:
            stored[name] = _encode(value)
        except _UnstorableError as error:
            warn(
                f"{type(algorithm).__name__}.{name} holds a {error}, which a checkpoint cannot. "
                "A resumed run has it as __init__ leaves it."
            )
    return stored


def restore_attributes(algorithm: object, stored: dict[str, Stored]) -> None:
    """Give a new algorithm the attributes that `save_attributes` returned."""
    for name, content in stored.items():
        try:
            vars(algorithm)[name] = _decode(content, vars(algorithm).get(name))
        except (AttributeError, RuntimeError, ValueError) as error:
            raise CoinsError(
                f"Cannot restore {type(algorithm).__name__}.{name}. Modules and optimizers must be "
                f"made in __init__, as they were in the stored run. {' '.join(str(error).split())}"
            ) from error


def _encode(value: Any) -> Stored:
    """Return the kind and the content of a value."""
    if type(value) in _PLAIN:
        return "plain", value
    if isinstance(value, Tensor):
        return "tensor", value.detach().clone()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return "array" if isinstance(value, np.ndarray) else "scalar", torch.tensor(np.array(value))
    if isinstance(value, np.random.Generator):
        return "numpy_generator", _encode(value.bit_generator.state)
    if isinstance(value, torch.Generator):
        return "torch_generator", value.get_state()
    if hasattr(value, "load_state_dict") and not isinstance(value, type):
        return "state_dict", _encode(value.state_dict())
    if isinstance(value, dict):
        return "dict", [(_encode(key), _encode(item)) for key, item in value.items()]
    if type(value) is deque:
        return "deque", ([_encode(item) for item in value], value.maxlen)
    if type(value) in _SEQUENCES.values():
        return type(value).__name__, [_encode(item) for item in value]
    if callable(value):
        return "code", None
    raise _UnstorableError(type(value).__name__)


def _decode(stored: Stored, current: Any = None) -> Any:
    """Return the value that was stored. What others may refer to is restored into `current`."""
    kind, content = stored
    match kind:
        case "tensor" if isinstance(current, Tensor) and current.requires_grad:
            current.detach().copy_(content)
        case "plain" | "tensor":
            return content
        case "array":
            return content.numpy()
        case "scalar":
            return content.numpy()[()]
        case "numpy_generator":
            current = current or np.random.default_rng()
            current.bit_generator.state = _decode(content)
        case "torch_generator":
            current = current or torch.Generator()
            current.set_state(content)
        case "state_dict":
            current.load_state_dict(_decode(content))
        case "dict":
            old = dict(current) if isinstance(current, dict) else {}
            current = current if isinstance(current, dict) else {}  # it may be a defaultdict
            current.clear()
            for key, item in content:
                current[_decode(key)] = _decode(item, old.get(_decode(key)))
        case "deque":
            items, limit = content
            return deque(map(_decode, items), limit)
        case "list" | "tuple":
            old = dict(enumerate(current)) if isinstance(current, list | tuple) else {}
            return _SEQUENCES[kind](_decode(item, old.get(n)) for n, item in enumerate(content))
    return current
