"""Playing a tournament's jobs on a Ray cluster. Only the machine that started it writes files."""

import inspect
import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from coins_agents import background
from coins_agents.scripted.function import FunctionPolicy
from coins_benchmarks.tournament.plan import Job, Plan, play_job
from coins_benchmarks.tournament.schedule import Workers
from coins_env import CoinsError
from coins_env.support.errors import require_extra

RETRIES = 3  # of a job whose worker died; an error in a policy is never retried


@contextmanager
def ray_cluster(plan: Plan, address: str) -> Iterator[Workers]:
    require_extra("cluster", "ray")
    import ray

    for player in plan.players:  # workers have our package, but not the user's own modules
        code = (
            player.policy.function if isinstance(player.policy, FunctionPolicy) else player.policy
        )
        module = inspect.getmodule(code)
        if module and not module.__name__.startswith("coins_"):
            ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]

    ours = not ray.is_initialized()
    if ours:
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise CoinsError(f"Cannot join the Ray cluster at {address}: {error}") from None
    remote = ray.remote(max_retries=RETRIES)(play_job)

    def result(reference: Any) -> Any:
        try:
            return ray.get(reference)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, CoinsError):
                raise cause from None
            raise CoinsError(f"A Ray worker failed: {str(cause or error)[-500:]}") from error

    def start(job: Job) -> Future[Any]:
        cpus = 0.1 if plan.model_seats(job) else 1  # a game with a model mostly waits
        reference = remote.options(num_cpus=cpus).remote(*plan.arguments(job))
        return background.start(lambda: result(reference))

    try:
        yield Workers(start, slots=max(2 * int(ray.cluster_resources().get("CPU", 0)), 2))
    finally:
        if ours:
            ray.shutdown()
