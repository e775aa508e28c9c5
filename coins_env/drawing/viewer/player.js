// The clock, and the controls and keys that move it.

const END_CARD_SECONDS = 3; // before a loop begins again

class Player {
  #charts = new Charts();
  #feed = new Feed();
  #game = null;
  #time = 0; // in ticks, with a fraction
  #playing = false;
  #held = false; // by a hand on the scrubber
  #request = 0;
  #loop;
  #onChange;
  #secondsAtEnd = 0;

  constructor({ loop = false, onChange = () => {} }) {
    [this.#loop, this.#onChange] = [loop, onChange];
    const actions = {
      " ": ($("play").onclick = () => this.#toggle()),
      ArrowLeft: ($("back").onclick = () => this.#stepBeats(-1)),
      ArrowRight: ($("forward").onclick = () => this.#stepBeats(1)),
      ",": ($("tick-back").onclick = () => this.#stepTicks(-1)),
      ".": ($("tick-forward").onclick = () => this.#stepTicks(1)),
      Home: () => this.#seek(0),
      End: () => this.#seek(Infinity),
      "-": () => this.#stepSpeed(-1),
      "+": () => this.#stepSpeed(1),
      "=": () => this.#stepSpeed(1),
      n: () => $("notes").click(),
    };
    listenToKeys(actions);
    $("scrubber").onpointerdown = ({ button }) => (this.#held = button === 0);
    onpointerup = onpointercancel = onblur = () => (this.#held = false);
    $("scrubber").oninput = () => this.#seek($("scrubber").valueAsNumber);
    $("notes").onchange = () => this.#feed.showNotes($("notes").checked);
    $("curve").onclick = $("strip").onclick = (click) => {
      const { event, tick } = this.#charts.targetOf(click);
      if (event) this.#goTo(event);
      else this.#seek(tick);
    };
    const redraw = () => this.#game && this.refresh();
    for (const id of ["curve", "strip", "room"]) new ResizeObserver(redraw).observe($(id));
    matchMedia("print").onchange = redraw;
  }

  get state() {
    return { game: this.#game, tick: this.#tick, playing: this.#playing };
  }

  load(game, { tick = 0, playing }) {
    document.querySelector("main").hidden = false;
    [this.#game, this.#time] = [game, tick];
    setReview(game, (beat, seat) => this.study(beat, seat));
    this.refresh(true);
    this.#play(playing);
  }

  /** Goes to a seat's move in a beat. With no seat, it is the costly move, or else the first. */
  study(beat, seat) {
    const game = this.#game;
    if (!game.beats) return;
    const orders = game.orders(game.firstTickOf(clamp(beat, 1, game.beats)));
    this.#goTo(orders[seat] ?? orders.find((order) => game.reviewOf(order)?.costly) ?? orders[0]);
  }

  /** Scrolls again to the event that was gone to, for a page whose layout has changed since. */
  reveal() {
    this.#feed.reveal();
  }

  /** Draws everything again, for a game that has grown or a page that has changed size. */
  refresh(jumped = false) {
    $("scrubber").max = this.#game.lastTick;
    setStage(this.#game);
    this.#charts.draw(this.#game);
    this.#feed.load(this.#game);
    this.#draw(jumped);
  }

  get #tick() {
    return Math.floor(this.#time);
  }

  get #ticksPerSecond() {
    return LOOK.fps * $("speed").value;
  }

  get #finished() {
    return this.#game.results && this.#tick === this.#game.lastTick;
  }

  #draw(jumped) {
    const [game, tick] = [this.#game, this.#tick];
    drawStage(game, tick, jumped ? 0 : game.glideTicks / this.#ticksPerSecond);
    this.#charts.point(tick);
    this.#feed.draw(tick, jumped);
    $("scrubber").value = tick;
    const total = game.results ? ` of ${game.beats}` : "";
    $("beat").textContent = game.beats ? `Beat ${game.beatOf(tick)}${total}` : "No beat played";
    $("tick").textContent = game.beats ? `tick ${tick}` : "";
    this.#onChange();
  }

  #play(playing) {
    this.#playing = playing;
    $("play").setAttribute("aria-label", playing ? "Pause" : "Play");
    $("play").replaceChildren(icon(playing ? "pause-shape" : "play-shape"));
    cancelAnimationFrame(this.#request);
    if (playing) this.#request = requestAnimationFrame((now) => this.#advance(now, now));
    this.#onChange();
  }

  /** A running game waits at its last tick for the next beat. */
  #advance(before, now) {
    const shown = this.#tick;
    const seconds = this.#held ? 0 : Math.min((now - before) / 1000, 0.5); // a hidden tab resumes where it was
    this.#time = Math.min(this.#time + seconds * this.#ticksPerSecond, this.#game.lastTick);
    if (this.#tick !== shown) this.#draw(false);
    this.#secondsAtEnd = this.#finished ? this.#secondsAtEnd + seconds : 0;
    if (this.#secondsAtEnd > END_CARD_SECONDS) this.#seek(0);
    if (this.#finished && !this.#loop && !this.#held) this.#play(false);
    else this.#request = requestAnimationFrame((next) => this.#advance(now, next));
  }

  #toggle() {
    if (this.#finished && !this.#playing) this.#seek(0);
    this.#play(!this.#playing);
  }

  #seek(tick) {
    this.#time = clamp(tick, 0, this.#game.lastTick);
    this.#draw(true);
  }

  /** Pauses at an event, with its line in view. An order is shown with all that was written about it. */
  #goTo(event) {
    this.#play(false);
    if (event.k === "order" && !$("notes-choice").hidden && !$("notes").checked) $("notes").click();
    this.#seek(event.t);
    this.#feed.pick(event);
  }

  #stepBeats(step) {
    this.#seek(this.#game.firstTickOf(this.#game.beatOf(this.#tick) + step));
  }

  #stepTicks(step) {
    this.#play(false);
    this.#seek(this.#tick + step);
  }

  #stepSpeed(step) {
    $("speed").selectedIndex = clamp($("speed").selectedIndex + step, 0, $("speed").length - 1);
  }
}
