// An event in plain words, as an item of the feed.

function line(style, picture, seat, ...rest) {
  const who = html("b", {}, LOOK.aliases[seat]);
  return html("li", { class: `${style} seat${seat}` }, picture && icon(picture), who, " ", ...rest);
}

const textOf = (value) => (typeof value === "string" ? value.trim() : "");
const attemptsOf = (order) => [order.attempts].flat().filter((each) => each instanceof Object);

/** Marks an order that its player got wrong at first, never gave, or was not there to give. */
function badge(order) {
  const style = substituteIn(order) ?? order.source;
  if (![...SUBSTITUTES, "retry"].includes(style)) return null;
  const causes = [order.standIn, order.failure, ...attemptsOf(order).map((each) => each.failure)];
  const why = [...new Set(causes.map(textOf).filter(Boolean))].join(", ").replaceAll("_", " ");
  return html("span", { class: `badge ${style}` }, (style === "retry" ? "second try" : style) + (why && `: ${why}`));
}

function folded(title, ...parts) {
  return parts.some(Boolean) && html("details", {}, html("summary", {}, title), ...parts);
}

function passage(text, title) {
  return textOf(text) && html("p", { class: "passage" }, title && html("strong", {}, title), textOf(text));
}

/** What a seat wrote for itself, and what passed between it and its model. */
function asides(order) {
  const tries = attemptsOf(order).map((attempt, index, all) =>
    folded(
      all.length > 1 ? `Prompt and reply, try ${index + 1}` : "Prompt and reply",
      folded("System prompt", passage(attempt.system)),
      passage(attempt.user, "Prompt"),
      attempt.thinking !== order.thinking && passage(attempt.thinking, "Thinking"),
      passage(attempt.reply, "Reply"),
      passage(attempt.problem, "Problem"),
    ),
  );
  const notes = textOf(order.notes) && passage(`Notes: ${order.notes}`);
  return [notes, folded("Thinking", passage(order.thinking)), ...tries];
}

function orderLine(order, game) {
  const move = game.reviewOf(order);
  const notes = [...asides(order), move && worthTable(move)];
  return line(
    "order",
    `cog${order.seat}`,
    order.seat,
    LOOK.doings[order.seat][order.intent],
    order.say && game.config.talk && html("span", { class: "heard" }, `, and says to ${LOOK.aliases[1 - order.seat]}`),
    badge(order),
    move?.costly && html("span", { class: "badge costly" }, `costly: ${points(-move.cost, move.error)}`),
    order.say && html("q", {}, order.say),
    notes.some(Boolean) && html("div", { class: "notes" }, ...notes),
  );
}

function theftLine({ seat, victim, colour, penalty, t }, game) {
  const substitute = substituteIn(game.orders(t)[seat]);
  return line(
    "theft",
    `coin${victim}`,
    seat,
    `steals a ${colour} coin, and ${LOOK.aliases[victim]} loses ${penalty}`,
    substitute && html("span", { class: `badge ${substitute}` }, substitute),
  );
}

const LINES = {
  order: orderLine,
  blocked: ({ seat }) => line("aside", "refusal", seat, `steps round a ${LOOK.colours[1 - seat]} coin`),
  theft: theftLine,
  leadchange: ({ seat, score }) =>
    line("aside", null, seat, score[0] === score[1] ? "draws level" : "takes the lead"),
  truce: ({ seat, sinceBeat }) => line("truce", "truce", seat, `keeps a truce: no theft since beat ${sinceBeat}`),
  end: ({ reason, score }) =>
    html("li", { class: "end" }, `${LOOK.endings[reason]}. Final score: ${score.map(signed).join("\u00a0to\u00a0")}.`),
};
