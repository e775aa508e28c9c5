// The game in plain words, up to the tick on show.

const MOST_LINES = 500; // older ones leave the page, and come back on seeking to them

class Feed {
  #game;
  #told = []; // the events that get a line
  #shown = 0;

  load(game) {
    if (game !== this.#game) {
      $("feed").replaceChildren();
      this.#shown = 0;
    }
    this.#game = game;
    const refusals = new Set(); // a cog's first in each beat is enough
    this.#told = game.events.filter((event) => {
      if (event.k !== "blocked") return Object.hasOwn(LINES, event.k);
      const key = `${game.beatOf(event.t)} ${event.seat}`;
      return event.why === "restraint" && !refusals.has(key) && refusals.add(key);
    });
    $("notes-choice").hidden = !game.events.some((event) => event.notes);
  }

  /** Follows the newest line, unless the reader has scrolled back and the game is only playing on. */
  draw(tick, jumped) {
    const list = $("feed");
    const due = this.#told.findLastIndex((event) => event.t <= tick) + 1;
    if (due === this.#shown) return;
    const following = jumped || list.scrollHeight - list.scrollTop - list.clientHeight < 40;
    const afresh = due < this.#shown;
    if (afresh) list.replaceChildren();
    const fresh = this.#told.slice(Math.max(afresh ? 0 : this.#shown, due - MOST_LINES), due);
    list.append(...fresh.flatMap((event) => [...heading(event), LINES[event.k](event)]));
    while (list.children.length > MOST_LINES) list.firstChild.remove();
    this.#shown = due;
    if (following) this.#toNewest();
  }

  showNotes(wanted) {
    $("feed").classList.toggle("with-notes", wanted);
    this.#toNewest();
  }

  #toNewest() {
    $("feed").scrollTop = $("feed").scrollHeight;
  }
}

function heading({ k, seat, beat }) {
  return k === "order" && seat === 0 ? [html("li", { class: "beat" }, `Beat ${beat}`)] : [];
}

function line(style, picture, seat, ...rest) {
  const who = html("b", {}, LOOK.aliases[seat]);
  return html("li", { class: `${style} seat${seat}` }, picture && icon(picture), who, " ", ...rest);
}

/** Marks an order that a model got wrong at first, or never gave. */
function badge({ source, attempts }) {
  if (source !== "fallback" && source !== "retry") return null;
  const failures = new Set([attempts].flat().map((attempt) => attempt?.failure).filter(Boolean));
  const why = failures.size ? `: ${[...failures].join(", ").replaceAll("_", " ")}` : "";
  return html("span", { class: `badge ${source}` }, (source === "retry" ? "second try" : source) + why);
}

const LINES = {
  order: (order) =>
    line(
      "order",
      `cog${order.seat}`,
      order.seat,
      LOOK.doings[order.seat][order.intent],
      badge(order),
      order.say && html("q", {}, order.say),
      order.notes && html("span", { class: "notes" }, `Notes: ${order.notes}`),
    ),
  blocked: ({ seat }) => line("aside", "refusal", seat, `steps round a ${LOOK.colours[1 - seat]} coin`),
  theft: ({ seat, victim, colour, penalty }) =>
    line("theft", `coin${victim}`, seat, `steals a ${colour} coin, and ${LOOK.aliases[victim]} loses ${penalty}`),
  leadchange: ({ seat, score }) =>
    line("aside", null, seat, score[0] === score[1] ? "draws level" : "takes the lead"),
  truce: ({ seat, sinceBeat }) => line("truce", "truce", seat, `keeps a truce: no theft since beat ${sinceBeat}`),
  end: ({ reason, score }) =>
    html("li", { class: "end" }, `${LOOK.endings[reason]}. Final score: ${score.map(signed).join("\u00a0to\u00a0")}.`),
};
