"""One game with a model in it, which stops where a reply is lacking and later goes on."""

from contextlib import suppress

import numpy as np

from coins_agents.games import finish
from coins_agents.llm.context import Decision, Metered
from coins_agents.llm.spending.budget import Ledger, NotBought
from coins_benchmarks.storage.record import Record
from coins_benchmarks.study.entrants import Entrant
from coins_benchmarks.study.plan import Pairing, Plan
from coins_env import Order, Orders, Policy, View
from coins_env.engine.rooms import Rooms


class StudySeat(Policy):
    """An entrant in one game. It keeps its answers, so that the entrant is asked each once."""

    def __init__(self, game: "PaidGame", entrant: Entrant) -> None:
        self.game, self.entrant = game, entrant
        self.name, self.memory_size = entrant.name, entrant.memory_size
        self.answers: list[Orders] = []
        self.decisions: list[Decision] = []
        self.lacks: NotBought | None = None
        # What its model answered under 0.1.0, which stands for as long as the game goes the same.
        self.released_orders: list[Order] = []
        self.released_decisions: list[Decision] = []

    def __call__(self, view: View) -> Orders:
        played = int(view.beats_played[0])
        if played == len(self.answers):
            stands = played < len(self.released_orders) and self.game.is_as_released(played)
            self.answers.append(self._repeat(view, played + 1) if stands else self._ask(view))
        return self.answers[played]

    def _ask(self, view: View) -> Orders:
        meter = Metered(self.entrant, self.name, self.game.ledger, self.game.buying)
        try:
            orders = meter(view)
        except NotBought as lack:
            self.lacks = lack.with_traceback(None)
            raise
        self.decisions += meter.decisions(self.game.seed)
        return orders

    def _repeat(self, view: View, beat: int) -> Orders:
        order = self.released_orders[beat - 1]
        self.decisions += [each for each in self.released_decisions if each["beat"] == beat]
        if order.source == "llm" and self.entrant.identity:  # new games may share it
            Metered(self.entrant, self.name, self.game.ledger, buy=False).adopt(view, order)
        return Orders.of([order])


class PaidGame:
    def __init__(self, plan: Plan, pairing: Pairing, seed: int, beats: int, ledger: Ledger) -> None:
        self.config, self.pairing, self.seed, self.beats = plan.config, pairing, seed, beats
        self.ledger, self.buying = ledger, False
        self.seats = [StudySeat(self, entrant) for entrant in plan.seated(pairing)]
        self.is_repair = False
        self._released_intents = np.empty((2, 0), np.int8)

    def follow(self, released: Record, repair_outages: bool) -> None:
        """Let each model repeat what it answered in this game under 0.1.0."""
        self._released_intents = released.intents[self.seed - released.seed]
        self.is_repair = repair_outages and released.has_outage
        for number, seat in enumerate(self.seats):
            if seat.entrant.costs_money:
                outage = released.first_outage(number) if repair_outages else None
                orders = released.orders_of(self.seed, number)
                seat.released_orders = orders[: outage - 1] if outage else orders
                seat.released_decisions = released.decisions[number]

    def is_as_released(self, beats: int) -> bool:
        """Whether these first beats went as they did then, so that the next asks the same."""
        played = [[orders.intents[0] for orders in seat.answers[:beats]] for seat in self.seats]
        return bool((self._released_intents[:, :beats] == played).all())

    def decisions_left(self, seat: StudySeat) -> int:
        """The most that the seat has yet to put to a model."""
        return (self.beats - len(seat.answers)) * seat.entrant.costs_money

    def play_from_store(self) -> Record | None:
        """The whole game, or None with `lacks` set on each seat that needs a new reply next."""
        rooms = Rooms(self.config, [self.seed])
        with suppress(NotBought):
            return self._play(rooms)
        if not self.seats[1].lacks:
            with suppress(NotBought):
                rooms.consult(self.seats[1], 1, np.array([0]))
        return None

    def buy_the_rest(self) -> Record:
        self.buying = True
        self.seats[1].blocks = self.seats[
            0
        ].entrant.costs_money  # two models think at the same time
        return self._play(Rooms(self.config, [self.seed]))

    def _play(self, rooms: Rooms) -> Record:
        intents = finish(rooms, self.seats).intents
        orders = [[answer[0] for answer in seat.answers] for seat in self.seats]
        return Record(
            self.seed,
            intents,
            sources=[own[0].source for own in orders],
            orders=[[{**vars(each), "extra": dict(each.extra)} for each in own] for own in orders],
            decisions=[seat.decisions for seat in self.seats],
        )
