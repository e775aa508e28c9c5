// The seats' cards, the room and the end card.

const GLANCES = ["0, -0.06px", "0.06px, 0", "0, 0.06px", "-0.06px, 0"]; // by facing
const SMALLEST_SIGN = 12 / 26; // pixels to a unit, so that its 26-unit letters are 12 px
const TOTALS = [
  ["Score", "scores", signed],
  ["Coins taken", "pickups", String],
  ["Thefts", "thefts", String],
  ["Restraint", "restraint", (share) => `${tenths(100 * share)}%`],
  ["First theft", "firstTheftBeat", (beat) => `beat ${beat}`],
];

/** Draws what does not change from tick to tick. */
function setStage(game) {
  const { pickupReward, theftPenalty } = game.config;
  const stakes = `a coin scores +${pickupReward}, being robbed ${signed(-theftPenalty)}`;
  const facts = [game.variant, game.config.talk && "with talk", game.seed && `seed ${game.seed}`, stakes];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  document.title = `Coins: ${SEATS.map((seat) => game.playerName(seat)).join(" against ")}`;
  for (const seat of SEATS) {
    const name = game.playerName(seat);
    $(`name${seat}`).textContent = name === LOOK.aliases[seat] ? "" : name;
  }
  $("seats").classList.toggle("with-presence", Boolean(game.joined) || game.ordersBySeat.flat().some(substituteIn));
  $("room").style.setProperty("--sign-scale", Math.max(0.01, SMALLEST_SIGN / $("room").getScreenCTM().a));
  if (game.results) setEndCard(game);
}

function setEndCard(game) {
  const { results, verdict, beats } = game;
  $("verdict").textContent = verdict;
  $("reason").textContent = LOOK.endings[results.reason] + (beats ? `, after ${count(beats, "beat")}` : "");
  const row = (title, texts, style = "") =>
    html("tr", { class: style }, html("th", { scope: "row" }, title), ...texts.map((text) => html("td", {}, text)));
  const rows = TOTALS.map(([title, key, format]) => row(title, results[key].map((n) => (n === null ? "–" : format(n)))));
  const tally = (test) => game.ordersBySeat.map((orders) => orders.filter(test).length);
  const share = (title, counts) => row(title, counts.map((n) => `${n} of ${beats}`), counts.some(Boolean) ? "warning" : "");
  const standIns = tally((order) => order.standIn);
  if (tally((order) => ["llm", "retry", "fallback"].includes(order.source)).some(Boolean)) {
    rows.push(share("Fallbacks", tally((order) => order.source === "fallback")));
  }
  if (standIns.some(Boolean)) rows.push(share("Stand-in", standIns));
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
    $(`walker${seat}`).style.transform = $(`sign${seat}`).style.transform = `translate(${x}px, ${y}px)`;
    teeth.style.transform = `rotate(${90 * (x + y)}deg)`;
    eyes.style.transform = `translate(${GLANCES[facing]})`;
    drawSign(game, tick, seat);
    drawCard(seat, frame, game.orders(tick)[seat]);
    drawPresence(game, tick, seat);
  }
  drawCoins(game, tick);
  $("end").hidden = !(game.results && tick === game.lastTick);
}

function drawCard(seat, frame, order) {
  $(`score${seat}`).textContent = signed(frame.sc[seat]);
  $(`score${seat}`).classList.toggle("long", String(frame.sc[seat]).length > 3);
  $(`thefts${seat}`).textContent = count(frame.th[seat], "theft");
  $(`thefts${seat}`).classList.toggle("some", frame.th[seat] > 0);
  $(`doing${seat}`).textContent = order ? LOOK.doings[seat][order.intent] : "";
}

/** Whether the player is there, and how much of the seat's play was not its own. */
function drawPresence(game, tick, seat) {
  const joined = game.results ? null : game.joined?.[seat];
  const connection = { true: "joined", false: game.beats ? "not connected" : "not here yet" }[joined];
  const here = game.forfeited ? "nobody came" : connection;
  const substitutes = SUBSTITUTES.flatMap((substitute) => {
    const { beats, thefts } = game.playedBy(substitute, seat, tick);
    return beats ? [`${substitute}: ${count(beats, "beat")}, ${count(thefts, "theft")}`] : [];
  });
  const warned = substitutes.length || joined === false || game.forfeited;
  $(`presence${seat}`).textContent = [here, ...substitutes].filter(Boolean).join(" · ").replace(/(\d) /g, "$1\u00a0");
  $(`presence${seat}`).className = `presence ${warned ? "warning" : ""}`;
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

/** Signs ride on their cogs, and a theft's outranks a pickup's. */
function drawSign(game, tick, seat) {
  const did = (kind, span) => game.recent(tick, span, kind).some((event) => event.seat === seat);
  const kind = did("theft", LOOK.signTicks) ? "theft" : did("pickup", LOOK.signTicks / 2) ? "pickup" : "";
  $(`sign${seat}`).dataset.kind = kind;
  $(`sign${seat}`).querySelector("text").textContent = { theft: "theft!", pickup: `+${game.config.pickupReward}` }[kind] ?? "";
}
