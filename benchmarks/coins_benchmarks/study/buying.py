"""Buying replies: the one way to play paid games, and the one way in which spending stops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from coins_agents import background
from coins_agents.llm import Tally
from coins_agents.llm.sources import ReplyCache
from coins_agents.llm.spending.budget import Budget, BudgetSpent, Spending
from coins_agents.llm.spending.store import ReplyStore
from coins_benchmarks.storage.folder import REPLIES
from coins_benchmarks.storage.game_files import Record
from coins_benchmarks.study.entrants import naming_entrant
from coins_benchmarks.study.estimate import CostEstimate, describe_cost, receipt
from coins_benchmarks.study.jobs import run_jobs
from coins_benchmarks.study.paid_game import PaidGame, StudySeat, play_game
from coins_env import CoinsError
from coins_env.support.observer import observer, tracking
from coins_env.support.text import counted

# A policy may block on something other than a model, even while nothing is bought.
_STORED_GAMES_AT_ONCE = 8


@contextmanager
def buying(folder: Path, budget: Budget) -> Iterator[ReplyCache]:
    """Give the reply cache of a folder, and account for what the block buys.

    A limit that is reached ends the block with a message, and is no error. Any failure is raised
    as a CoinsError which says that the replies are kept.
    """
    cache = ReplyCache(folder / REPLIES, budget)
    try:
        with cache:
            yield cache
    except BudgetSpent as limit:
        if budget.spending.requests and not budget.spending.bought:
            raise _resumable_error(f"{limit} No request got a reply", folder) from None
        observer().message(
            f"{limit} Every reply is kept: to go on, run the command again, with a higher limit "
            "if need be."
        )
    except (CoinsError, OSError) as error:
        raise _resumable_error(str(error), folder) from error.__cause__
    finally:
        _report_spending(budget.spending, folder)


def stored_spending(folder: Path) -> Spending:
    """Return what all the replies in a folder have cost."""
    total = Spending()
    with closing(ReplyStore(folder / REPLIES)) as store:
        for reply in store.replies():
            total.add_reply(reply)
            total.add_lost_requests(reply.timeouts, reply.lost_dollars)
        total.add_lost_requests(0, store.lost_dollars())
    return total


def play_paid_games(
    games: Iterable[PaidGame],
    cache: ReplyCache,
    keep: Callable[[PaidGame, Record], None],
    explain: Callable[[PaidGame, StudySeat], str] = lambda *_: "to be played",
    bought: Mapping[str, Tally] | None = None,
) -> None:
    """Finish the games that stored replies allow, announce what the others need, and buy it.

    `keep` is given each game as it ends. `explain` and `bought` are for the `CostEstimate`.
    Raises BudgetSpent, or the first error of any game, once the games in flight have stopped.
    """
    budget = cache.budget
    from_store = partial(play_game, source=cache.get, both_at_once=False)
    unfinished = _play_all(
        list(games), from_store, lambda some: len(some) <= _STORED_GAMES_AT_ONCE, keep, budget
    )
    if not unfinished:
        return
    estimate = CostEstimate(unfinished, explain, bought or {})
    observer().message(str(estimate))

    def may_run_together(some: list[PaidGame]) -> bool:
        """Near a limit fewer games run, so that it is spent on whole games and whole seeds."""
        return len(some) <= estimate.max_in_flight and budget.covers(*estimate.needs_of(some))

    unfinished = _play_all(unfinished, partial(_buy_game, cache), may_run_together, keep, budget)
    if not unfinished:
        return
    if isinstance(budget.stop_reason, BudgetSpent):
        left = counted(len(unfinished), "game")
        raise BudgetSpent(f"Stopped with {left} to go. {budget.stop_reason}")
    if budget.stopped_by:
        with naming_entrant(budget.stopped_by):
            budget.check_running()
    budget.check_running()


def _buy_game(cache: ReplyCache, game: PaidGame) -> Record | None:
    """Play a game to its end. After any error, stop all spending for it and return None."""
    try:
        return play_game(game, cache.get_or_buy, both_at_once=True)
    except BaseException as error:
        cache.budget.stop(error)
        return None


def _play_all(
    games: Sequence[PaidGame],
    play: Callable[[PaidGame], Record | None],
    may_run_together: Callable[[list[PaidGame]], bool],
    keep: Callable[[PaidGame, Record], None],
    budget: Budget,
) -> list[PaidGame]:
    """Call `play` for each game on a thread of its own, and return those that it did not finish."""
    finished: set[PaidGame] = set()
    with tracking("Games", len(games)) as report:

        def report_progress() -> None:
            spent = budget.spending
            so_far = f"{counted(spent.requests, 'request')}, {describe_cost(spent)}"
            report(len(finished), so_far if spent.requests else "")

        for game, record in run_jobs(
            games,
            lambda game: background.start(partial(play, game)),
            may_run_together,
            report_progress,
        ):
            if record:
                keep(game, record)
                finished.add(game)
                game.seats.clear()  # or every game's texts would be held to the end
    return [game for game in games if game not in finished]


def _resumable_error(cause: str, folder: Path) -> CoinsError:
    """Return the error for a run that failed, with the advice to run it again."""
    advice = f"Finished games are kept in {folder}, with every reply: run it again to go on."
    return CoinsError(f"{cause.rstrip('.')}. {advice}")


def _report_spending(spending: Spending, folder: Path) -> None:
    """Tell the observer what this run bought, and what the folder has cost if that is more."""
    if not spending.requests:
        return
    observer().message(receipt(spending))
    with suppress(CoinsError):  # a failing disk may be what stopped the run
        total = stored_spending(folder)
        if total.dollars > spending.dollars + 1e-9:
            observer().message(f"All the replies in the folder have cost {describe_cost(total)}.")
