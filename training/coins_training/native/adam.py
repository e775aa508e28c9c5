"""Torch's fused Adam, without the import of its compiler."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class FusedAdam:
    """Takes the steps that `torch.optim.Adam(fused=True)` takes, by the same kernel.

    Making any `torch.optim.Optimizer` imports torch's compiler, which adds a tenth to a stock run.
    """

    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], eps: float
    ) -> None:
        self.param_groups: list[dict[str, Any]] = []
        self._defaults = {"lr": 1e-3, "beta1": betas[0], "beta2": betas[1], "eps": eps}
        self._state: dict[Tensor, list[Tensor]] = {}  # the two moments, and the count of steps
        self.add_param_group({"params": parameters})

    def add_param_group(self, group: dict[str, Any]) -> None:
        """Train the tensors in `group["params"]` as well."""
        parameters = list(group["params"])
        self.param_groups.append(
            {**self._defaults, "weight_decay": 0, **group, "params": parameters}
        )
        for each in parameters:
            self._state[each] = [torch.zeros_like(each), torch.zeros_like(each), torch.zeros(())]

    def zero_grad(self) -> None:
        """Drop the gradients."""
        for parameter in self._state:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each parameter that has a gradient."""
        for group in self.param_groups:
            used = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not used:
                continue
            means, squares, steps = zip(*(self._state[each] for each in used), strict=True)
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                used,
                [parameter.grad for parameter in used],
                means,
                squares,
                [],
                steps,
                amsgrad=False,
                maximize=False,
                **{key: value for key, value in group.items() if key != "params"},
            )

    def state_dict(self) -> dict[str, Any]:
        """Return the moments and the count of steps of each parameter, in order."""
        return {"state": list(self._state.values())}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._state = dict(zip(self._state, saved["state"], strict=True))
