// The seats' cards, the room and the end card.

const GLANCES = ["0, -0.06px", "0.06px, 0", "0, 0.06px", "-0.06px, 0"]; // by facing
const TOTALS = [
  ["Score", "scores", signed],
  ["Coins taken", "pickups", String],
  ["Thefts", "thefts", String],
  ["Restraint", "restraint", (share) => `${Math.round(100 * share)}%`],
  ["First theft", "firstTheftBeat", (beat) => `beat ${beat}`],
];

/** Draws what does not change from tick to tick. */
function setStage(game) {
  const { pickupReward, theftPenalty } = game.config;
  const stakes = `any coin is +${pickupReward}, and a stolen one costs its owner ${theftPenalty}`;
  const facts = [game.variant, game.seed && `seed ${game.seed}`, stakes];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  document.title = `Coins: ${game.policyNames.join(" against ")}`;
  for (const seat of SEATS) {
    const name = game.policyNames[seat];
    $(`name${seat}`).textContent = $(`name${seat}`).title = name === LOOK.aliases[seat] ? "" : name;
  }
  if (game.results) setEndCard(game);
}

function setEndCard({ results, verdict, beats }) {
  $("verdict").textContent = verdict;
  $("reason").textContent = LOOK.endings[results.reason] + (beats ? `, after ${count(beats, "beat")}` : "");
  const rows = TOTALS.map(([title, key, format]) => {
    const cells = results[key].map((value) => html("td", {}, value === null ? "–" : format(value)));
    return html("tr", {}, html("th", { scope: "row" }, title), ...cells);
  });
  $("totals").replaceChildren(...rows);
  $("totals").parentNode.hidden = !beats;
}

/** Draws a tick. Cogs take `glideSeconds` to reach their cells, by a CSS transition. */
function drawStage(game, tick, glideSeconds) {
  const frame = game.frames[tick];
  $("room").style.setProperty("--glide", `${glideSeconds}s`);
  for (const seat of SEATS) {
    const [x, y, facing] = frame.c.slice(3 * seat);
    const [teeth, , eyes] = $(`walker${seat}`).children;
    $(`walker${seat}`).style.transform = `translate(${x}px, ${y}px)`;
    teeth.style.transform = `rotate(${90 * (x + y)}deg)`;
    eyes.style.transform = `translate(${GLANCES[facing]})`;
    drawCard(seat, frame, game.orders(tick)[seat]);
  }
  drawCoins(game, tick);
  const takings = game.recent(tick, LOOK.signTicks, "pickup", "theft");
  $("signs").replaceChildren(...takings.map((event) => sign(game, event, tick - event.t)));
  $("end").hidden = !(game.results && tick === game.lastTick);
}

function drawCard(seat, frame, order) {
  $(`score${seat}`).textContent = signed(frame.sc[seat]);
  $(`score${seat}`).classList.toggle("long", String(frame.sc[seat]).length > 3);
  $(`thefts${seat}`).textContent = count(frame.th[seat], "theft");
  $(`thefts${seat}`).classList.toggle("some", frame.th[seat] > 0);
  $(`doing${seat}`).textContent = order ? LOOK.doings[seat][order.intent] : "";
}

function drawCoins(game, tick) {
  const flat = game.frames[tick].k;
  const coins = Array.from({ length: flat.length / 3 }, (_, n) => flat.slice(3 * n, 3 * n + 3));
  const refusals = game.recent(tick, LOOK.signTicks, "blocked").filter((e) => e.why === "restraint");
  const refused = coins.filter(([x, y]) => refusals.some((e) => e.x === x && e.y === y));
  // A taken coin lies there until the gliding cog has reached it.
  for (const { x, y, colour } of game.recent(tick, game.glideTicks - 1, "pickup", "theft")) {
    coins.push([x, y, LOOK.colours.indexOf(colour)]);
  }
  $("coins").replaceChildren(
    ...coins.map(([x, y, colour]) => shape(`coin${colour}`, x, y)),
    ...refused.map(([x, y]) => shape("refusal", x, y)),
  );
}

/** Signs are drawn in hundredths of a cell, because browsers enlarge very small fonts. */
function sign(game, { k, x, y }, age) {
  const top = Math.max(y - 0.5 - 0.02 * age, 0.45);
  const opacity = Math.min(1, (LOOK.signTicks - age) / 4);
  return svg(
    "g",
    { class: k, opacity, transform: `translate(${x} ${top}) scale(.01)` },
    k === "theft" && svg("rect", { x: -52, y: -27, width: 104, height: 36, rx: 12 }),
    svg("text", {}, k === "theft" ? "theft!" : `+${game.config.pickupReward}`),
  );
}
