"""A user's subclass, which goes through autograd, to time beside the stock trainer."""

from torch import Tensor

from coins_training.native import AdvantageAlignment, Batch


class OwnLoss(AdvantageAlignment):
    """Has the stock loss, but as a method of its own."""

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch)
