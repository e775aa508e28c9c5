"""The round of the native trainer, for one learner or two."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from coins_agents.learned.network import TrainedPolicy
from coins_env import CoinsError
from coins_env.support.arrays import Ints
from coins_env.support.errors import check_keys
from coins_env.support.observer import observer
from coins_training.games import GameSetup, game_of
from coins_training.loading import LoadedRecipe
from coins_training.native import policy as policies
from coins_training.native.algorithms import AdvantageAlignment
from coins_training.native.attributes import restore_attributes, save_attributes
from coins_training.native.network import MLP, RecurrentMLP, initialize, state_size_of
from coins_training.native.ppo import PPO
from coins_training.native.rollout import Actor, InputScale, Rollout, collect
from coins_training.recipe import NativeRecipe
from coins_training.rewards import pay
from coins_training.trainer import Trainer, has_bfloat16, seeded


class NativeTrainer(Trainer):
    """Has an actor and an algorithm for each learner. All of them play in one batch of games."""

    recipe: NativeRecipe

    def __init__(self, loaded: LoadedRecipe) -> None:
        assert isinstance(loaded.recipe, NativeRecipe)
        recipes = loaded.recipe.learners
        count = len(recipes) * loaded.recipe.envs
        super().__init__(loaded, game_of(loaded.recipe).make_seats(count, loaded.pool))
        self.seats.begin(self.recipe.seed)
        # Seats 2n and 2n + 1 may share a game. Two learners take turns at being the first of them.
        owners = (np.arange(count) + np.arange(count) // 2) % len(recipes)
        self.algorithms: list[PPO] = []
        self.actors: list[Actor] = []
        for number, recipe in enumerate(recipes):
            with seeded(recipe.seed):
                self._add_learner(recipe, np.flatnonzero(owners == number))
        self._warned: set[str] = set()
        # Once it has freed a block this large, glibc stops handing each minibatch's memory back to
        # the system and faulting it in again, which took a fifth of the time.
        np.empty(2**24, np.uint8)

    def update(self) -> None:
        """Play a round's games, and let each learner learn from its rollout."""
        # A user's code may draw on the global generators, for dropout or noise.
        with seeded(self.recipe.seed, self.rounds) if self.loaded.code else nullcontext():
            for algorithm, rollout in zip(self.algorithms, self.rollouts(), strict=True):
                algorithm.update(rollout)
                weights = (each.detach().numpy() for each in algorithm.network.parameters())
                if not all(np.isfinite(each).all() for each in weights):
                    raise CoinsError(
                        f"The gradient of {type(algorithm).__name__}.loss is not finite, "
                        f"{self.progress:.0%} into the run."
                    )

    def rollouts(self) -> list[Rollout]:
        """Play a round's games, and return each learner's rollout with all its estimates."""
        rollouts = collect(self.seats, self.actors, self.recipe.rollout)
        everyones_gae = torch.empty(self.recipe.rollout, self.seats.num_envs)
        for algorithm, actor, rollout in zip(self.algorithms, self.actors, rollouts, strict=True):
            if not (rollout.values.sum() + rollout.log_probs.sum()).isfinite():
                name = type(actor.network).__name__
                raise CoinsError(f"The network {name} gave logits or values that are not finite.")
            algorithm.progress = self.progress
            self._apply_recipes_reward(algorithm.recipe, rollout)
            algorithm.estimate(rollout)
            everyones_gae.numpy()[:, actor.seats] = rollout.gae.detach().numpy()
        everyones_gae[:, self.seats.paired :] = 0
        for actor, rollout in zip(self.actors, rollouts, strict=True):
            others = np.where(actor.seats < self.seats.paired, actor.seats ^ 1, actor.seats)
            rollout.other_gae = torch.from_numpy(everyones_gae.numpy().take(others, axis=1))
        return rollouts

    def networks(self) -> list[TrainedPolicy]:
        """Return each learner's network as a policy."""
        exported: list[TrainedPolicy] = []
        for recipe, actor in zip(self.recipe.learners, self.actors, strict=True):
            if recipe.network in self.loaded.code:
                arrays = policies.module_arrays(
                    actor.network, self.game, recipe.network, actor.inputs, actor.scale
                )
                exported.append(
                    policies.policy_from_arrays(arrays, self.game, self.loaded.code, "ppo")
                )
            else:
                assert isinstance(actor.network, MLP | RecurrentMLP)
                exported.append(
                    policies.export_built_in(
                        actor.network, self.game, recipe.activation, actor.scale
                    )
                )
        return exported

    def recent_scores(self) -> list[list[float]]:
        return [list(actor.recent_scores) for actor in self.actors]

    def metrics(self) -> list[dict[str, float]]:
        """Return what each algorithm has put in its `metrics`."""
        return [
            {
                f"train/{name}": float(torch.as_tensor(value).detach())
                for name, value in each.metrics.items()
            }
            for each in self.algorithms
        ]

    def state(self) -> dict[str, Any]:
        """Return each learner's attributes, recurrent state and recent scores."""
        learners = [
            {
                "algorithm": save_attributes(algorithm, self._warn_once),
                "network_state": actor.state,
                "recent_scores": list(actor.recent_scores),
            }
            for algorithm, actor in zip(self.algorithms, self.actors, strict=True)
        ]
        return {"learners": learners}

    def restore(self, state: dict[str, Any]) -> None:
        """Give each learner back what `state` returned."""
        learners = zip(self.algorithms, self.actors, state["learners"], strict=True)
        for algorithm, actor, stored in learners:
            restore_attributes(algorithm, stored["algorithm"])
            actor.state = stored["network_state"]
            actor.recent_scores.extend(stored["recent_scores"])

    def _add_learner(self, recipe: NativeRecipe, seats: Ints) -> None:
        """Make the network, the algorithm and the actor of the learner in these seats."""
        network = self._make_network(recipe)
        if state_size_of(network) and recipe.minibatch % recipe.rollout:
            raise CoinsError(
                "A recurrent network learns from whole columns of a rollout, so minibatch "
                f"({recipe.minibatch}) must be a multiple of rollout ({recipe.rollout})."
            )
        algorithm = self._algorithm_class(recipe)(recipe, network)
        if getattr(algorithm, "network", None) is not network:
            raise CoinsError(
                f"{type(algorithm).__name__}.__init__ must pass its arguments on to PPO's, and "
                "keep that network. To choose another, use the recipe key `network`."
            )
        scale = _input_scale(self.game, recipe.input_size) if recipe.standardize else None
        self.algorithms.append(algorithm)
        self.actors.append(Actor(network, seats, recipe.input_size, scale, algorithm.random))

    def _make_network(self, recipe: NativeRecipe) -> nn.Module:
        """Return the untrained network that a learner's recipe names."""
        sizes = recipe.input_size, recipe.action_count
        if recipe.network in self.loaded.code:
            return policies.make_module(self.loaded.code[recipe.network], recipe.network, *sizes)
        network: MLP | RecurrentMLP
        if recipe.network == "gru":
            network = RecurrentMLP(*sizes, recipe.hidden, recipe.activation, recipe.gru_size)
        else:
            dtype = torch.bfloat16 if recipe.bfloat16 and has_bfloat16() else torch.float32
            network = MLP(*sizes, recipe.hidden, recipe.activation, dtype)
        initialize(network, recipe.seed)
        return network

    def _algorithm_class(self, recipe: NativeRecipe) -> type[PPO]:
        """Return the class that the recipe names, if its settings fit that class."""
        stock = AdvantageAlignment if recipe.alignment else PPO
        kind = self.loaded.code.get(recipe.algorithm, stock)
        if not (isinstance(kind, type) and issubclass(kind, PPO)):
            raise CoinsError(
                f"The algorithm {recipe.algorithm} must be a subclass of coins_training.native.PPO."
            )
        declared = [
            name for name in dir(kind) if name[0] != "_" and not callable(getattr(kind, name))
        ]
        if recipe.settings and not declared:
            raise CoinsError(f"{kind.__name__} has no class attributes for `settings` to replace.")
        check_keys(f"setting of {kind.__name__}", recipe.settings, declared)
        for name, value in recipe.settings.items():
            if isinstance(value, list) and isinstance(getattr(kind, name), int | float | str):
                raise CoinsError(
                    f"The setting {name} of {kind.__name__} is one value, not a list. "
                    "To compare several, give a sweep one recipe for each."
                )
        if recipe.alignment and not issubclass(kind, AdvantageAlignment):
            observer().warning(
                f"{kind.__name__} is no subclass of AdvantageAlignment, so alignment = "
                f"{recipe.alignment} has no effect unless its own code reads that key."
            )
        return kind

    def _apply_recipes_reward(self, recipe: NativeRecipe, rollout: Rollout) -> None:
        """Replace the game's rewards by what the keys `prosocial` and `reward` make of them."""
        if recipe.prosocial:
            rollout.rewards = rollout.rewards + recipe.prosocial * rollout.other_rewards
        if recipe.reward:
            steps = zip(rollout.rewards.numpy(), rollout.other_rewards.numpy(), strict=True)
            paid = [pay(self.loaded.code[recipe.reward], *both) for both in steps]
            rollout.rewards = torch.from_numpy(np.stack(paid))

    def _warn_once(self, text: str) -> None:
        """Pass a warning to the observer, unless it has had that one already."""
        if text not in self._warned:
            self._warned.add(text)
            observer().warning(text)


def _input_scale(game: GameSetup, inputs: int) -> InputScale:
    """Return each input's mean and spread in typical play."""
    observations = torch.from_numpy(game.typical_observations(inputs))
    std = observations.std(dim=(0, 1, 2)) + 0.15  # some never vary
    return InputScale(observations.mean(dim=(0, 1, 2)).numpy(), std.numpy())
