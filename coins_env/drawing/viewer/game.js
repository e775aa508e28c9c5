// A game as far as it is known: a whole replay, or what a host has sent so far.

class Game {
  frames = [];
  events = [];
  results = null;
  #eventsByTick = new Map();

  constructor(source) {
    this.config = source.config;
    this.variant = source.variant;
    this.seed = source.seed;
    this.add(source);
  }

  add({ frames = [], events = [], policyNames = this.policyNames, results = this.results }) {
    this.policyNames = policyNames;
    this.results = results;
    for (const frame of frames) this.frames[frame.t] = frame; // tick 0 replaces an opening frame
    for (const event of events) {
      this.events.push(event);
      if (!this.#eventsByTick.has(event.t)) this.#eventsByTick.set(event.t, []);
      this.#eventsByTick.get(event.t).push(event);
    }
  }

  get lastTick() {
    return this.frames.length - 1;
  }

  get beats() {
    return this.orders(0).length ? this.beatOf(this.lastTick) : 0;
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
    return this.recent(this.firstTickOf(this.beatOf(tick)), 1, "order");
  }

  /** The events of some kinds in the `span` ticks that end with `tick`. */
  recent(tick, span, ...kinds) {
    const ticks = Array.from({ length: span }, (_, index) => tick - span + 1 + index);
    return ticks.flatMap((t) => this.#eventsByTick.get(t) ?? []).filter((e) => kinds.includes(e.k));
  }

  get verdict() {
    const [first, second] = this.results.scores;
    if (!this.beats) return "No game";
    return first === second ? "A tie" : `${LOOK.aliases[Number(second > first)]} wins`;
  }
}
