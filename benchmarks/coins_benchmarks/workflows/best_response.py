"""The most that we can get out of a policy: by search, by PPO, and for a model through a clone."""

from contextlib import suppress

import numpy as np

from coins_agents import InformedPlanner, learned, play, play_many
from coins_agents.games import play_both_seats
from coins_agents.llm import Tally
from coins_agents.llm.sources import ModelForbidden
from coins_agents.llm.spending.budget import Budget, BudgetSpent
from coins_agents.llm.spending.prices import money
from coins_benchmarks.analysis.figures import BestResponse
from coins_benchmarks.forks.adjusted import adjust
from coins_benchmarks.forks.evaluator import UnforkableError
from coins_benchmarks.forks.exploit import Played, find_exploit, plan_seeds
from coins_benchmarks.statistics import intervals
from coins_benchmarks.storage.folder import CLONE, EXPLOIT, StudyFolder
from coins_benchmarks.study.buying import buying
from coins_benchmarks.study.entrants import BudgetedPolicy, Entrant
from coins_benchmarks.study.plan import DEFAULT_PAID_EPISODES
from coins_benchmarks.study.results import Table
from coins_benchmarks.workflows.studies import StudyRun
from coins_env import CoinsError, Config, Outcomes, Policy, write_replay
from coins_env.observations.flat import beats_left
from coins_env.support.arrays import Ints
from coins_env.support.errors import require_extra
from coins_env.support.observer import observer

CLONE_REQUESTS = 3000
SLOW_MICROSECONDS = 500  # for a decision; a slower policy is cloned, as a model is
PPO_SEEDS = range(4000)
SEARCH_SECONDS = 30  # by what the policies declare, and not by the clock
MIN_SEARCH_SEEDS = 3
MAX_SEARCH_SEEDS = 400


def needs_clone(subject: Entrant) -> bool:
    """Return whether a policy is too costly or too slow to be searched against directly."""
    return subject.costs_money or subject.microseconds > SLOW_MICROSECONDS


def best_response_to(
    run: StudyRun, table: Table, budget: Budget, requests: int
) -> BestResponse | None:
    """Find the best response to player 0 of a finished profile.

    A model is cloned with up to `requests` requests. Return None if the budget runs out first.
    """
    plan = run.plan
    subject = plan.players[0]
    if not needs_clone(subject):
        with suppress(
            ModelForbidden
        ):  # it asks a model after all, in positions that no game reached
            return _direct_response(subject, plan.config)
    # Only the first seeds, so that a profile that grows keeps its clone and buys nothing again.
    first = slice(DEFAULT_PAID_EPISODES)
    known = [(g.select(first), s) for pair, g in table.items() for s in (0, 1) if pair[s] == 0]
    used = sum((tally for games, seat in known for tally in games.tallies[:, seat]), Tally())
    second_tries = used.requests / used.decisions - 1 if used.decisions else 0
    decisions = int(requests / (1 + 1.5 * max(second_tries, 0)))
    budget = budget.remainder(requests)
    if used.priced and budget.max_requests:
        dollars = money(budget.max_requests * used.dollars / used.priced)
        observer().message(
            f"The best response's {budget.max_requests:,} requests may cost about {dollars}."
        )
    with buying(run.folder.path, budget) as cache:
        model = BudgetedPolicy(subject, cache.get_or_buy)
        try:
            return _response_to_clone(model, list(known), decisions, run.folder)
        except BudgetSpent as limit:
            raise BudgetSpent(f"Stopped before the best response was done. {limit}") from None
    return None


def _direct_response(subject: Entrant, config: Config) -> BestResponse:
    """Return the better of the planner's and PPO's responses, each scored on unseen seeds."""
    found = [_response_by_search(subject.without_requests(), config)]
    try:
        require_extra("train", "torch")
    except CoinsError as missing:
        observer().message(f"Only the planner is tried, and not PPO. {missing}")
    else:
        from coins_training import best_response

        minutes = 8 * subject.microseconds / 60  # its 8 million steps
        observer().message(f"Training PPO against it takes {max(minutes, 1):.0f} min or so.")
        learner = best_response(subject.without_requests(), config)
        both = play_both_seats(learner, subject.without_requests(), config, PPO_SEEDS)
        found.append(_response_figures("ppo", both, config))
    best = max(found, key=lambda each: each["lower_bound"]["mean"])
    best["tried"] = {each["method"]: each["lower_bound"] for each in found}
    return best


def _response_by_search(subject: Policy, config: Config) -> BestResponse:
    """Return what a planner that knows its opponent scores against it."""
    planner = InformedPlanner(subject)
    seconds_a_seed = 2 * beats_left(config)[0] * planner.microseconds / 1e6
    seeds = range(int(np.clip(SEARCH_SECONDS / seconds_a_seed, MIN_SEARCH_SEEDS, MAX_SEARCH_SEEDS)))
    observer().message(f"Searching for a best response takes {len(seeds) * seconds_a_seed:.0f} s.")
    both = play_both_seats(planner, subject, config, seeds)
    figures = _response_figures("planner", both, config)
    with suppress(UnforkableError):  # its games are few, so their luck is worth taking out
        adjusted = adjust([both[0], both[1].swapped()], subject, config)
        figures["lower_bound"] = intervals.mean(*adjusted.by_seed())
    return figures


def _response_to_clone(
    model: Policy, known: Played, decisions: int, folder: StudyFolder
) -> BestResponse:
    """Find a response to a model's clone, and try it on the model. Save the clone and best game."""
    config = folder.config
    found = find_exploit(model, config, plan_seeds(decisions, config), known)
    # One game on each seed, with the responder in the first place.
    trial = Outcomes.join([games if seat else games.swapped() for games, seat in found.trial])
    best = int(np.argmax(trial.scores[:, 0] - _honest_scores(trial.seeds, config)))
    games_from_seat_0, _ = found.trial[0]
    pair = (model, found.responder) if best < len(games_from_seat_0) else (found.responder, model)
    replay = play(*pair, seed=int(trial.seeds[best]), config=config)  # from stored replies
    learned.save(found.clone, folder.path / CLONE)
    write_replay(replay, folder.path / EXPLOIT)
    figures = _response_figures("planner", [trial], config)
    figures["clone"] = {
        "file": CLONE,
        "game": EXPLOIT,
        "decisions": found.decisions,
        "agreement": found.agreement,
        "commonest_intent": found.commonest,
    }
    return figures


def _response_figures(method: str, played: list[Outcomes], config: Config) -> BestResponse:
    """Return a response's figures, from games on the same seeds with the responder first."""
    scores, own = np.mean([games.scores for games in played], axis=0).T
    gain = intervals.mean(scores - _honest_scores(played[0].seeds, config))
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


def _honest_scores(seeds: Ints, config: Config) -> intervals.BySeed:
    """Return, for each seed, the mean score of two honest cogs."""
    return np.asarray(play_many("honest", "honest", seeds=seeds, config=config).scores.mean(axis=1))
