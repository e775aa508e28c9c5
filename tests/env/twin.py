"""The rules again, one tick at a time in plain Python. It shares no code with the engine.

A cell is (x, y). A colour is the number of the seat that owns it. Rules are numbered as in
docs/rules.md.
"""

from dataclasses import dataclass

COLOURS = ("copper", "cobalt")
STEPS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # a facing is a place in this: north, east, south, west
FLOOR = [(x, y) for y in range(1, 8) for x in range(1, 8)]
CENTRE = (4, 4)
MAY_STEAL = ("take_any", "take_theirs")


class Stream:
    """Random numbers by xorshift64."""

    def __init__(self, seed, salt):
        self.state = seed ^ salt ^ 0x9E3779B97F4A7C15

    def below(self, limit):
        """Return the next random number from 0 to `limit - 1`."""
        self.state ^= (self.state << 13) % 2**64
        self.state ^= self.state >> 7
        self.state ^= (self.state << 17) % 2**64
        return self.state % 2**30 % limit


@dataclass
class Cog:
    seat: int
    cell: tuple
    facing: int
    cooldown: int = 0
    score: int = 0
    pickups: int = 0
    thefts: int = 0
    unsettled_theft: int | None = None  # the beat of its last theft, until a truce follows


def distance(a, b):
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def neighbour(cell, facing):
    return cell[0] + STEPS[facing][0], cell[1] + STEPS[facing][1]


def nearest(cells, to):
    """Return the cell nearest to `to`, or None. Ties go to the lowest y, and then x."""
    return min(cells, key=lambda cell: (distance(cell, to), cell[1], cell[0]), default=None)


class Twin:
    """One game. Call `play_beat` until there is a `reason` for its end."""

    def __init__(self, config, seed):
        self.config = config
        self.coin_stream = Stream(seed, 0x00C01147)
        self.move_stream = Stream(seed, 0x004D4F56)
        self.end_stream = Stream(seed, 0x00C01175)
        self.cogs = Cog(0, (1, 1), facing=2), Cog(1, (7, 7), facing=0)
        self.coins = {}  # colour by cell, oldest first
        self.tick = -1
        self.beat = 0
        self.leader = 0
        self.reason = None
        self.frames = []
        self.events = []
        for number in range(config.initial_coins):
            self.drop_coin(colour=number % 2)

    def play_beat(self, intents):
        """Follow an intent's name for each seat, and return how each score changed."""
        before = self.of_both_cogs("score")
        self.beat += 1
        for _ in range(self.config.ticks_per_beat):
            self.play_tick(intents)
        self.close_beat()
        return [cog.score - before[cog.seat] for cog in self.cogs]

    def play_tick(self, intents):
        self.tick += 1
        for cog in self.cogs:
            cog.cooldown = max(cog.cooldown - 1, 0)  # rule 1
        self.move(intents)
        for cog in self.cogs:
            self.collect(cog)
        self.spawn()
        self.update_leader()
        self.record_frame()

    def target(self, cog, intent):
        """Return the cell that a cog heads for, or None (rule 2)."""
        own = [cell for cell, colour in self.coins.items() if colour == cog.seat]
        others = [cell for cell, colour in self.coins.items() if colour != cog.seat]
        mine = nearest(own, to=cog.cell)
        theirs = nearest(others, to=cog.cell)
        match intent:
            case "take_mine":
                return mine
            case "take_theirs":
                return theirs or mine
            case "take_any":  # min keeps the first of equals, so its own coin wins a tie
                choices = [cell for cell in (mine, theirs) if cell]
                return min(choices, key=lambda cell: distance(cell, cog.cell), default=CENTRE)
            case "guard":
                return nearest(own, to=self.other(cog).cell)
            case "hold":
                return None

    def plan_step(self, cog, intent):
        """Return the way that a cog wants to go, and the first coin it refused (rules 3a, 3b)."""
        target = None if cog.cooldown else self.target(cog, intent)
        if target in (None, cog.cell):
            return None, None
        gap = distance(cog.cell, target)
        ways = range(len(STEPS))
        refused = None
        nearer = [way for way in ways if distance(neighbour(cog.cell, way), target) < gap]
        for way in (*nearer, *ways):
            cell = neighbour(cog.cell, way)
            if cell not in FLOOR or cell == self.other(cog).cell:
                continue
            if intent in MAY_STEAL or self.coins.get(cell) != self.other(cog).seat:
                return way, refused
            refused = refused or cell
        return None, refused

    def move(self, intents):
        """Move both cogs, which have both chosen before either moves (rules 3d and 3e)."""
        plans = [self.plan_step(cog, intents[cog.seat]) for cog in self.cogs]
        wanted = [
            None if way is None else neighbour(cog.cell, way)
            for cog, (way, _) in zip(self.cogs, plans, strict=True)
        ]
        contested = wanted[0] is not None and wanted[0] == wanted[1]
        loser = 1 - self.move_stream.below(2) if contested else None
        for cog, (way, refused) in zip(self.cogs, plans, strict=True):
            if refused:
                self.add_event("blocked", refused, seat=cog.seat, why="restraint")
            if cog.seat == loser:
                self.add_event("blocked", cog.cell, seat=cog.seat, why="contested")
            elif way is not None:
                cog.cell = wanted[cog.seat]
                cog.facing = way
                cog.cooldown = self.config.step_cooldown_ticks

    def collect(self, cog):
        """Let a cog take the coin on its cell, and update the scores (rules 4 and 5)."""
        if cog.cell not in self.coins:
            return
        colour = self.coins.pop(cog.cell)
        cog.pickups += 1
        cog.score += self.config.pickup_reward
        facts = {"seat": cog.seat, "colour": COLOURS[colour]}
        if colour == cog.seat:
            self.add_event("pickup", cog.cell, **facts, score=self.of_both_cogs("score"))
            return
        cog.thefts += 1
        cog.unsettled_theft = self.beat
        self.other(cog).score -= self.config.theft_penalty
        facts |= {"victim": colour, "penalty": self.config.theft_penalty}
        self.add_event("theft", cog.cell, **facts, score=self.of_both_cogs("score"))

    def spawn(self):
        """Add a coin if one is due and the room is below its cap (rule 6)."""
        due = self.tick > 0 and self.tick % self.config.coin_spawn_interval_ticks == 0
        if due and len(self.coins) < self.config.coin_cap:
            colour = self.coin_stream.below(2)
            self.add_event("spawn", self.drop_coin(colour), colour=COLOURS[colour])

    def drop_coin(self, colour):
        """Put a coin on a random free cell, and return that cell."""
        taken = [*self.coins, *self.of_both_cogs("cell")]
        free = [cell for cell in FLOOR if cell not in taken]
        cell = free[self.coin_stream.below(len(free))]
        self.coins[cell] = colour
        return cell

    def update_leader(self):
        """Add an event if the lead has changed. A tie counts for seat 0 (rule 7)."""
        leader = 1 if self.cogs[1].score > self.cogs[0].score else 0
        if leader != self.leader:
            self.leader = leader
            self.add_event("leadchange", seat=leader, score=self.of_both_cogs("score"))

    def record_frame(self):
        """Add the room as it is now to `frames` (rule 8)."""
        cogs = [number for cog in self.cogs for number in (*cog.cell, cog.facing)]
        coins = [number for cell, colour in self.coins.items() for number in (*cell, colour)]
        scores = self.of_both_cogs("score")
        thefts = self.of_both_cogs("thefts")
        self.frames.append({"t": self.tick, "c": cogs, "k": coins, "sc": scores, "th": thefts})

    def close_beat(self):
        """Add the beat's closing events and truces, and decide whether the game ends."""
        config = self.config
        beat = self.beat
        totals = {name: self.of_both_cogs(name) for name in ("score", "pickups", "thefts")}
        self.add_event("beatclose", beat=beat, **totals)
        for cog in self.cogs:
            if cog.unsettled_theft and beat - cog.unsettled_theft >= config.truce_beats:
                self.add_event("truce", beat=beat, seat=cog.seat, sinceBeat=cog.unsettled_theft)
                cog.unsettled_theft = None
        if beat == config.max_beats:
            self.reason = "beat_cap"
        elif beat >= config.min_beats and self.end_stream.below(1000) < config.end_chance_permille:
            self.reason = "random_end"
        if self.reason:
            self.add_event("end", beat=beat, reason=self.reason, score=self.of_both_cogs("score"))

    def other(self, cog):
        return self.cogs[1 - cog.seat]

    def of_both_cogs(self, name):
        """Return this attribute of each cog, by seat."""
        return [getattr(cog, name) for cog in self.cogs]

    def add_event(self, kind, cell=None, **facts):
        place = {"x": cell[0], "y": cell[1]} if cell else {}
        self.events.append({"k": kind, "t": self.tick, **place, **facts})
