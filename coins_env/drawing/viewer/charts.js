// The score curve and the strip of thefts. They share a time axis, and are drawn in pixels.

class Charts {
  #game;
  #left = 0; // where tick 0 is
  #tickWidth = 1;
  #marks = []; // { x, y, event } of all that can be clicked on the strip

  draw(game) {
    this.#game = game;
    this.#marks = [];
    // A running game leaves room for the beats that are sure to come.
    const beats = Math.max(game.beats, game.results ? 1 : game.config.minBeats);
    const takings = game.events.filter((event) => event.k === "pickup" || event.k === "theft");
    const scores = takings.flatMap((event) => event.score);
    const low = scores.reduce((a, b) => Math.min(a, b), 0);
    const high = scores.reduce((a, b) => Math.max(a, b), 5);
    this.#left = 14 + 7.5 * Math.max(2, String(low).length, String(high).length);
    // A frame has no width until its page has been laid out.
    const width = Math.max($("strip").clientWidth - this.#left - 4, 1);
    this.#tickWidth = width / game.firstTickOf(beats + 1);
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

  /** What a click means: the event of the nearest mark or step within reach, or else just a tick. */
  targetOf({ currentTarget: chart, clientX, clientY }) {
    const box = chart.getBoundingClientRect();
    const [x, y] = [clientX - box.left, clientY - box.top];
    const steps = this.#game.events.filter((event) => event.k === "theft").map((event) => ({ x: this.#x(event.t), y, event }));
    const [marks, reach] = chart.id === "strip" ? [this.#marks, 16] : [steps, 4];
    const distance = (mark) => Math.hypot(mark.x - x, (mark.y - y) / 2);
    const [nearest] = marks.filter((mark) => distance(mark) <= reach).sort((a, b) => distance(a) - distance(b));
    return { event: nearest?.event, tick: Math.floor((x - this.#left) / this.#tickWidth) };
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
    const levels = [0, ...[low, high].filter((score) => Math.abs(score * perPoint) > 13)];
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
    const level = (seat, distance) => middle + (seat ? distance : -distance);
    const thefts = SEATS.map(() => Array.from({ length: game.beats + 1 }, () => []));
    for (const event of game.events) if (event.k === "theft") thefts[event.seat][game.beatOf(event.t)].push(event);
    const unit = reach / Math.max(3, ...thefts.flat().map((inBeat) => inBeat.length));
    const [shades, bars, signs] = [[], [], []];

    const column = (style, seat, beat, width, height, title) => {
      const box = { x: centre(beat) - width / 2, y: level(seat, seat ? 1 : 1 + height), width, height };
      return svg("rect", { class: `${style} seat${seat}`, ...box }, title && svg("title", {}, title));
    };
    const sign = (name, event, distance) => {
      const { seat, beat } = event;
      this.#marks.push({ x: centre(beat), y: level(seat, distance), event });
      signs.push(shape(name, centre(beat), level(seat, distance), clamp(pitch, 7, 16)));
    };
    for (const order of game.ordersBySeat.flat()) {
      const { seat, beat } = order;
      const stolen = thefts[seat][beat];
      const substitute = substituteIn(order);
      if (substitute) shades.push(column("shade", seat, beat, pitch, reach + 2));
      if (game.reviewOf(order)?.costly) sign("costly", order, reach - 4);
      if (!stolen.length) continue;
      const title = `Beat ${beat}: ${count(stolen.length, "theft")} by ${LOOK.aliases[seat]}${substitute ? `'s ${substitute}` : ""}`;
      bars.push(column("bar", seat, beat, clamp(0.7 * pitch, 1, 22), stolen.length * unit, title));
      this.#marks.push({ x: centre(beat), y: level(seat, (stolen.length * unit) / 2), event: stolen.at(-1) });
    }
    for (const event of game.events) {
      if (event.k === "truce") sign("truce", event, pitch < 8 ? reach : 10); // clear of crowded bars
    }
    $("shade-key").hidden = !shades.length;
    $("costly-key").hidden = !game.review.length;
    const cogs = SEATS.map((seat) => shape(`cog${seat}`, this.#left - 16, level(seat, 15), 18));
    return [...shades, this.#axis(middle), ...cogs, ...bars, ...signs];
  }

  #beatNumbers(beats) {
    const pitch = this.#game.config.ticksPerBeat * this.#tickWidth;
    const room = 9 * String(beats).length + 10;
    const step = [1, 2, 5, 10, 20, 50, 100, 200].find((n) => n * pitch >= room) ?? 250;
    return Array.from({ length: Math.floor(beats / step) }, (_, index) => {
      const beat = (index + 1) * step;
      const x = Math.min(this.#left + (beat - 0.5) * pitch, $("strip").clientWidth - room / 2 + 4);
      return svg("text", { x, y: 77, "text-anchor": "middle" }, String(beat));
    });
  }
}
