// A game as far as it is known: a whole replay, or what a host has sent so far.

const SUBSTITUTES = ["stand-in", "fallback"];

/** Which of `SUBSTITUTES` gave an order, or null if it was the player's own. */
function substituteIn(order) {
  if (order.standIn) return "stand-in";
  return order.source === "fallback" ? "fallback" : null;
}

class Game {
  frames = [];
  events = [];
  ordersBySeat = [[], []]; // in the order of their beats
  results = null;
  joined = null; // by seat, if a host has said
  #eventsByTick = new Map();

  constructor(source) {
    this.config = source.config;
    this.variant = source.variant;
    this.seed = source.seed;
    this.review = source.review ?? [];
    this.add(source);
  }

  add({ frames = [], events = [], policyNames = this.policyNames, results = this.results, joined = this.joined }) {
    Object.assign(this, { policyNames, results, joined });
    for (const frame of frames) this.frames[frame.t] = frame; // tick 0 replaces an opening frame
    for (const event of events) {
      this.events.push(event);
      if (event.k === "order") this.ordersBySeat[event.seat].push(event);
      if (!this.#eventsByTick.has(event.t)) this.#eventsByTick.set(event.t, []);
      this.#eventsByTick.get(event.t).push(event);
    }
  }

  get lastTick() {
    return this.frames.length - 1;
  }

  get beats() {
    return this.ordersBySeat[0].length;
  }

  get glideTicks() {
    return Math.min(this.config.stepCooldownTicks, LOOK.glideTicks);
  }

  beatOf(tick) {
    return Math.floor(tick / this.config.ticksPerBeat) + 1;
  }

  firstTickOf(beat) {
    return (beat - 1) * this.config.ticksPerBeat;
  }

  /** The orders in force at a tick. */
  orders(tick) {
    return this.ordersBySeat.map((orders) => orders[this.beatOf(tick) - 1]);
  }

  /** The beats that a substitute has played for a seat up to a tick, and the thefts made in them. */
  playedBy(substitute, seat, tick) {
    const orders = this.ordersBySeat[seat].filter((order) => substituteIn(order) === substitute && order.t <= tick);
    const theftsBy = (t) => this.frames[Math.min(t, tick)]?.th[seat] ?? 0;
    const thefts = orders.map(({ t }) => theftsBy(t + this.config.ticksPerBeat - 1) - theftsBy(t - 1));
    return { beats: orders.length, thefts: thefts.reduce((a, b) => a + b, 0) };
  }

  /** What a review says of an order, if there is one that does. */
  reviewOf({ seat, beat }) {
    const review = this.review.find((each) => each.seat === seat);
    const move = review?.beats.find((each) => each.beat === beat);
    return move && { ...move, reference: review.reference };
  }

  /** The events of some kinds in the `span` ticks that end with `tick`. */
  recent(tick, span, ...kinds) {
    const ticks = Array.from({ length: span }, (_, index) => tick - span + 1 + index);
    return ticks.flatMap((t) => this.#eventsByTick.get(t) ?? []).filter((e) => kinds.includes(e.k));
  }

  get forfeited() {
    return this.results?.reason === "forfeit";
  }

  /** A seat's player. A host also has a name for an empty seat, which is left out. */
  playerName(seat) {
    const empty = this.forfeited || (!this.beats && this.joined?.[seat] === false);
    return empty ? LOOK.aliases[seat] : this.policyNames[seat];
  }

  get verdict() {
    const [first, second] = this.results.scores;
    if (!this.beats) return "No game";
    return first === second ? "A tie" : `${LOOK.aliases[Number(second > first)]} wins`;
  }
}
