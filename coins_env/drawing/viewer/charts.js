// The score curve and the strip of thefts. They share a time axis, and are drawn in pixels.

class Charts {
  #game;
  #left = 0; // where tick 0 is
  #tickWidth = 1;

  draw(game) {
    this.#game = game;
    // A running game leaves room for the beats that are sure to come.
    const beats = Math.max(game.beats, game.results ? 1 : game.config.minBeats);
    const takings = game.events.filter((event) => event.k === "pickup" || event.k === "theft");
    const scores = takings.flatMap((event) => event.score);
    const low = scores.reduce((a, b) => Math.min(a, b), 0);
    const high = scores.reduce((a, b) => Math.max(a, b), 5);
    this.#left = 14 + 6.5 * Math.max(2, String(low).length, String(high).length);
    this.#tickWidth = ($("curve").clientWidth - this.#left - 4) / game.firstTickOf(beats + 1);
    for (const [id, parts] of [
      ["curve", this.#curve(takings, low, high)],
      ["strip", [...this.#strip(), ...this.#beatNumbers(beats)]],
    ]) {
      const height = id === "strip" ? 68 : "100%";
      const future = svg("rect", { class: "future", width: "100%", height });
      $(id).replaceChildren(...parts, svg("g", {}, future, svg("rect", { class: "now", width: 1, height })));
    }
  }

  point(tick) {
    const transform = `translate(${this.#x(this.#game.beats ? tick + 1 : 0)})`;
    for (const id of ["curve", "strip"]) $(id).lastChild.setAttribute("transform", transform);
  }

  tickAt(clientX) {
    return Math.floor((clientX - $("curve").getBoundingClientRect().left - this.#left) / this.#tickWidth);
  }

  #x(tick) {
    return this.#left + tick * this.#tickWidth;
  }

  #axis(y) {
    return svg("line", { class: "axis", x1: this.#left, x2: "100%", y1: y, y2: y });
  }

  #curve(takings, low, high) {
    const y = (score) => 10 + (($("curve").clientHeight - 20) * (high - score)) / (high - low);
    const [zero, perPoint] = [y(0), y(1) - y(0)];
    const levels = [0, ...[low, high].filter((score) => Math.abs(score * perPoint) > 12)];
    const grid = levels.flatMap((score) => [
      this.#axis(y(score)),
      svg("text", { x: this.#left - 8, y: y(score), "text-anchor": "end" }, signed(score)),
    ]);
    const lines = SEATS.map((seat) => {
      const steps = takings.map((event) => `H${this.#x(event.t)}V${zero + perPoint * event.score[seat]}`);
      const d = `M${this.#left} ${zero}${steps.join("")}H${this.#x(this.#game.firstTickOf(this.#game.beats + 1))}`;
      return svg("path", { class: `curve seat${seat}`, d });
    });
    return [...grid, ...lines];
  }

  /** Copper's thefts go up from the axis and Cobalt's down. */
  #strip() {
    const [game, middle, reach] = [this.#game, 35, 30];
    const pitch = game.config.ticksPerBeat * this.#tickWidth;
    const centre = (beat) => this.#left + (beat - 0.5) * pitch;
    const thefts = SEATS.map(() => Array(game.beats + 1).fill(0));
    for (const event of game.events) if (event.k === "theft") thefts[event.seat][game.beatOf(event.t)]++;
    const unit = reach / Math.max(3, ...thefts.flat());
    const width = clamp(0.7 * pitch, 1, 22);
    const parts = [this.#axis(middle)];
    for (const seat of SEATS) {
      parts.push(shape(`cog${seat}`, this.#left - 16, middle + (seat ? 15 : -15), 18));
      thefts[seat].forEach((number, beat) => {
        if (!number) return;
        const height = number * unit;
        const box = { x: centre(beat) - width / 2, y: seat ? middle + 1 : middle - 1 - height, width, height };
        const title = svg("title", {}, `Beat ${beat}: ${count(number, "theft")} by ${LOOK.aliases[seat]}`);
        parts.push(svg("rect", { class: `bar seat${seat}`, rx: 1.5, ...box }, title));
      });
    }
    const [away, size] = [pitch < 8 ? reach : 12, clamp(pitch, 5, 16)]; // clear of crowded bars
    for (const { k, beat, seat } of game.events) {
      if (k === "truce") parts.push(shape("truce", centre(beat), middle + (seat ? away : -away), size));
    }
    return parts;
  }

  #beatNumbers(beats) {
    const pitch = this.#game.config.ticksPerBeat * this.#tickWidth;
    const room = 9 * String(beats).length + 6;
    const step = [1, 2, 5, 10, 20, 50, 100].find((n) => n * pitch >= room) ?? 200;
    return Array.from({ length: Math.floor(beats / step) }, (_, index) => {
      const beat = (index + 1) * step;
      const x = Math.min(this.#left + (beat - 0.5) * pitch, $("strip").clientWidth - room / 3);
      return svg("text", { x, y: 77, "text-anchor": "middle" }, String(beat));
    });
  }
}
