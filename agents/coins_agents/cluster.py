"""Running functions on a Ray cluster, for tournaments and for sweeps of training runs."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar

from coins_agents import background
from coins_env import CoinsError
from coins_env.support.errors import require_extra

RETRIES = 3  # of a call whose worker died; an error in the function itself is never retried

Result = TypeVar("Result")


class Cluster:
    """A Ray cluster that this process has joined."""

    @property
    def cpus(self) -> int:
        """How many processors the cluster has in all."""
        import ray

        return int(ray.cluster_resources().get("CPU", 0))

    def start(
        self, function: Callable[..., Result], *arguments: Any, cpus: float = 1
    ) -> Future[Result]:
        """Start `function` on a worker, and return its future. Any failure is a CoinsError."""
        import ray

        reference = _remote_caller().options(num_cpus=cpus).remote(function, arguments)

        def await_result() -> Any:
            try:
                return ray.get(reference)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None)
                if isinstance(cause, CoinsError):
                    raise cause from None
                raise CoinsError(f"A Ray worker failed: {str(cause or error)[-500:]}") from error

        return background.start(await_result)


@contextmanager
def join(address: str, modules: Iterable[ModuleType | None] = ()) -> Iterator[Cluster]:
    """Join the cluster at `address`, unless this process is part of one already.

    Workers have our packages, but not the user's own code: `modules` are sent along with a call.
    """
    require_extra("cluster", "ray")
    import ray

    for module in modules:
        if module and not module.__name__.startswith("coins_"):
            ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    was_joined = ray.is_initialized()
    if not was_joined:
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise CoinsError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield Cluster()
    finally:
        if not was_joined:
            ray.shutdown()


@functools.cache
def _remote_caller() -> Any:
    """Return a Ray remote function that calls any function on a tuple of arguments.

    One serves every call, since Ray sends each new remote function to the whole cluster.
    """
    import ray

    return ray.remote(max_retries=RETRIES)(lambda function, arguments: function(*arguments))
