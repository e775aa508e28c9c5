"""Whether a config is a prisoner's dilemma, with `honest` to cooperate and `greedy` to defect."""

from typing import Any, Unpack

from coins_agents import play_many
from coins_benchmarks.analysis.dilemma import dilemma_figures
from coins_benchmarks.analysis.figures import Dilemma
from coins_benchmarks.study.entrants import enrol
from coins_benchmarks.study.plan import Plan
from coins_env import Config, ConfigFields
from coins_env.config import configure


def check_dilemma(
    *,
    episodes: int = 5000,
    seed: int = 0,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Dilemma:
    """Measure a config's four payoffs, and judge whether they make a prisoner's dilemma.

    The verdict is `yes`, `no` or `unresolved`. It rests on `episodes` seeds from `seed` on.
    """
    config = configure(variant=variant, config=config, **fields)
    plan = Plan.of(enrol(["honest", "greedy"])[0], [], config, seed, episodes)
    table: Any = {
        pairing: play_many(
            *(each.policy for each in plan.seated(pairing)), seeds=plan.seeds, config=config
        )
        for pairing in plan.pairings
    }
    return dilemma_figures(plan, table)
