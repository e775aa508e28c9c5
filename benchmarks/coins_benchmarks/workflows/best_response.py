"""The most that we can get out of a policy: by search, by PPO, and for a model through a clone."""

from contextlib import suppress
from importlib.util import find_spec

import numpy as np

from coins_agents import InformedPlanner, learned, play, play_many
from coins_agents.games import play_both_seats
from coins_agents.llm import Tally
from coins_agents.llm.context import Metered
from coins_agents.llm.spending.budget import BudgetSpent, Ledger, NotBought
from coins_agents.llm.spending.prices import money
from coins_benchmarks.analysis.figures import BestResponse
from coins_benchmarks.forks.adjusted import adjust
from coins_benchmarks.forks.evaluator import UnforkableError, beats_left
from coins_benchmarks.forks.exploit import Played, find_exploit, plan_seeds
from coins_benchmarks.statistics import intervals
from coins_benchmarks.storage.folder import CLONE, EXPLOIT, REPLIES, StudyFolder
from coins_benchmarks.study.entrants import Entrant
from coins_benchmarks.study.estimate import receipt
from coins_benchmarks.study.plan import DEFAULT_PAID_EPISODES, Plan
from coins_benchmarks.study.results import Table
from coins_env import CoinsError, Config, Outcomes, Policy, write_replay
from coins_env.support.arrays import Ints
from coins_env.support.terminal import error_console

CLONE_REQUESTS = 3000
SLOW_MICROSECONDS = 500  # for a decision; a slower policy is cloned, as a model is
PPO_SEEDS = range(4000)
SEARCH_SECONDS, FEWEST_SEEDS, MOST_SEEDS = 30, 3, 400


def needs_clone(subject: Entrant) -> bool:
    return subject.costs_money or subject.microseconds > SLOW_MICROSECONDS


def best_response_to(
    plan: Plan, table: Table, folder: StudyFolder, spent: Ledger, requests: int
) -> BestResponse | None:
    """To player 0 of a finished profile. None if what is left of the run's limits runs out."""
    subject = plan.players[0]
    if not needs_clone(subject):
        with suppress(NotBought):  # it asks a model after all, in positions that no game reached
            return _direct_response(subject, plan.config)
    # Only the first seeds, so that a profile that grows keeps its clone and buys nothing again.
    first = slice(DEFAULT_PAID_EPISODES)
    known = [(g.select(first), s) for pair, g in table.items() for s in (0, 1) if pair[s] == 0]
    used = sum((tally for games, seat in known for tally in games.tallies[:, seat]), Tally())
    second_tries = used.requests / used.decisions - 1 if used.decisions else 0
    decisions = int(requests / (1 + 1.5 * max(second_tries, 0)))
    if spent.max_requests is not None:
        requests = min(requests, spent.max_requests - spent.spending.requests)
    if used.priced:
        dollars = money(requests * used.dollars / used.priced)
        error_console.print(f"The best response's {requests:,} requests may cost about {dollars}.")
    ledger = Ledger(folder.path / REPLIES, requests, spent.dollars_left)
    return _response_to_clone(subject, list(known), decisions, folder, ledger)


def _direct_response(subject: Entrant, config: Config) -> BestResponse:
    """The better of the planner and PPO, each on seeds that it was not fitted to."""
    found = [_by_search(subject.without_requests(), config)]
    if find_spec("torch"):
        from coins_training import best_response

        minutes = 8 * subject.microseconds / 60  # its 8 million steps
        error_console.print(f"Training PPO against it takes {max(minutes, 1):.0f} min or so.")
        learner = best_response(subject.without_requests(), config)
        both = play_both_seats(learner, subject.without_requests(), config, PPO_SEEDS)
        found.append(_figures("ppo", both, config))
    else:
        error_console.print("Only the planner is tried. PPO needs: pip install 'coins-env[train]'")
    best = max(found, key=lambda each: each["lower_bound"]["mean"])
    best["tried"] = {each["method"]: each["lower_bound"] for each in found}
    return best


def _by_search(subject: Policy, config: Config) -> BestResponse:
    planner = InformedPlanner(subject)
    seconds_a_seed = 2 * beats_left(config)[0] * planner.microseconds / 1e6
    seeds = range(int(np.clip(SEARCH_SECONDS / seconds_a_seed, FEWEST_SEEDS, MOST_SEEDS)))
    error_console.print(f"Searching for a best response takes {len(seeds) * seconds_a_seed:.0f} s.")
    both = play_both_seats(planner, subject, config, seeds)
    figures = _figures("planner", both, config)
    with suppress(UnforkableError):  # its games are few, so their luck is worth taking out
        scores = adjust([both[0], both[1].swapped()], subject, config).scores
        figures["lower_bound"] = intervals.mean(scores.mean(axis=0))
    return figures


def _response_to_clone(
    subject: Entrant, known: Played, decisions: int, folder: StudyFolder, ledger: Ledger
) -> BestResponse | None:
    """Also saves the clone and the best game. None if the ledger's limits stopped it."""
    config, model = folder.config, Metered(subject, subject.name, ledger)
    try:
        with ledger:
            found = find_exploit(model, config, plan_seeds(decisions, config), known)
            # One game on each seed, with the responder in the first place.
            trial = Outcomes.join([g if seat else g.swapped() for g, seat in found.trial])
            best = int(np.argmax(trial.scores[:, 0] - _in_peace(trial.seeds, config)))
            pair = [model, found.responder][:: 1 if best < len(found.trial[0][0]) else -1]
            replay = play(*pair, seed=int(trial.seeds[best]), config=config)  # from stored replies
    except BudgetSpent as limit:
        error_console.print(
            f"Stopped before the best response was done. {limit} Every reply is kept: run the "
            "command again to go on."
        )
        return None
    except CoinsError as error:
        kept = f"Every reply is kept in {folder.path}: run it again to go on."
        raise CoinsError(f"{str(error).rstrip('.')}. {kept}") from error.__cause__
    finally:
        if ledger.spending.requests:
            error_console.print(receipt(ledger.spending))
    learned.save(found.clone, folder.path / CLONE)
    write_replay(replay, folder.path / EXPLOIT)
    figures = _figures("planner", [trial], config)
    figures["clone"] = {
        "file": CLONE,
        "game": EXPLOIT,
        "decisions": found.decisions,
        "agreement": found.agreement,
        "commonest_intent": found.commonest,
    }
    return figures


def _figures(method: str, played: list[Outcomes], config: Config) -> BestResponse:
    """From games on the same seeds, with the responder in the first place."""
    scores, own = np.mean([games.scores for games in played], axis=0).T
    gain = intervals.mean(scores - _in_peace(played[0].seeds, config))
    return {
        "method": method,
        "lower_bound": intervals.mean(scores),
        "own_score": intervals.mean(own),
        "games": len(played) * len(scores),
        "gain": gain,
        # Nobody can answer a theft in the last beat, so anyone gives up nearly a coin.
        "exploited": gain["low"] is not None and gain["low"] > config.pickup_reward,
        "tried": {method: intervals.mean(scores)},
        "clone": None,
    }


def _in_peace(seeds: Ints, config: Config) -> intervals.BySeed:
    """What either of two honest cogs scores."""
    return np.asarray(play_many("honest", "honest", seeds=seeds, config=config).scores.mean(axis=1))
