// The clock, and the controls and keys that move it.

const END_CARD_SECONDS = 3; // before a loop begins again

class Player {
  #charts = new Charts();
  #feed = new Feed();
  #game = null;
  #time = 0; // in ticks, with a fraction
  #playing = false;
  #request = 0;
  #loop;
  #secondsAtEnd = 0;

  constructor({ loop = false } = {}) {
    this.#loop = loop;
    $("play").onclick = () => this.#toggle();
    $("back").onclick = () => this.#stepBeats(-1);
    $("forward").onclick = () => this.#stepBeats(1);
    $("scrubber").oninput = () => this.#seek($("scrubber").valueAsNumber);
    $("notes").onchange = () => this.#feed.showNotes($("notes").checked);
    $("curve").onclick = $("strip").onclick = (click) => this.#seek(this.#charts.tickAt(click.clientX));
    addEventListener("keydown", (press) => this.#game && this.#onKey(press));
    new ResizeObserver(() => this.#game && this.refresh()).observe($("curve"));
  }

  load(game, { tick = 0, playing }) {
    document.querySelector("main").hidden = false;
    [this.#game, this.#time] = [game, tick];
    this.refresh(true);
    this.#play(playing);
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
  }

  #play(playing) {
    this.#playing = playing;
    $("play").setAttribute("aria-label", playing ? "Pause" : "Play");
    $("play").replaceChildren(icon(playing ? "pause-shape" : "play-shape"));
    cancelAnimationFrame(this.#request);
    if (playing) this.#request = requestAnimationFrame((now) => this.#advance(now, now));
  }

  /** A running game waits at its last tick for the next beat. */
  #advance(before, now) {
    const shown = this.#tick;
    const seconds = Math.min((now - before) / 1000, 0.5); // a hidden tab resumes where it was
    this.#time = Math.min(this.#time + seconds * this.#ticksPerSecond, this.#game.lastTick);
    if (this.#tick !== shown) this.#draw(false);
    this.#secondsAtEnd = this.#finished ? this.#secondsAtEnd + seconds : 0;
    if (this.#secondsAtEnd > END_CARD_SECONDS) this.#seek(0);
    if (this.#finished && !this.#loop) this.#play(false);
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

  #onKey(press) {
    const action = {
      " ": () => this.#toggle(),
      ArrowLeft: () => this.#stepBeats(-1),
      ArrowRight: () => this.#stepBeats(1),
      ",": () => this.#stepTicks(-1),
      ".": () => this.#stepTicks(1),
      Home: () => this.#seek(0),
      End: () => this.#seek(Infinity),
      "-": () => this.#stepSpeed(-1),
      "+": () => this.#stepSpeed(1),
      "=": () => this.#stepSpeed(1),
      n: () => $("notes").click(),
      N: () => $("notes").click(),
    }[press.key];
    // Space belongs to the button, box or menu in focus, and shortcuts belong to the browser.
    const taken = press.key === " " && press.target.matches("button, select, [type=checkbox]");
    if (!action || taken || press.ctrlKey || press.metaKey || press.altKey) return;
    press.preventDefault();
    action();
  }
}
