// What `coins review` found: a summary above the game, and a table for each move in the feed.

const MOST_LINKS = 5; // to a seat's costliest moves; the timeline marks them all

function points(mean, error) {
  if (mean === null) return "unknown";
  const rounded = tenths(Math.abs(mean));
  const sign = Number(rounded) ? (mean < 0 ? "−" : "+") : "";
  return sign + rounded + (error ? `\u00a0±\u00a0${tenths(error)}` : "");
}

function setReview(game, goToMove) {
  $("review").hidden = !game.review.length;
  const rows = game.review.map(({ seat, reference, luck, beats }) => {
    const costly = beats.filter((move) => move.costly).sort((a, b) => b.cost - a.cost);
    const links = costly.slice(0, MOST_LINKS).map(({ beat, cost, fallback }) => {
      const link = html("button", {}, `Beat ${beat}: ${points(-cost)}${fallback ? " (fallback)" : ""}`);
      link.onclick = () => goToMove(beat, seat);
      return link;
    });
    const own = costly.filter((move) => !move.fallback);
    let found = own.length ? count(own.length, "costly move") : "no costly move";
    if (own.length < costly.length) found += `; a fallback script made ${costly.length - own.length} for it`;
    const words = [", with ", html("bdi", {}, reference), ` playing on, had luck worth ${points(luck)} and made ${found}.`];
    return html("li", { class: `seat${seat}` }, html("p", {}, html("b", {}, LOOK.aliases[seat]), ...words), ...links);
  });
  $("findings").replaceChildren(...rows);
}

function worthTable({ worth, played, costly, reference }) {
  const intents = Object.entries(worth).sort(([, a], [, b]) => b.mean - a.mean);
  const reach = Math.max(1, ...intents.map(([, { mean }]) => Math.abs(mean)));
  const rows = intents.map(([intent, { mean, error }]) => {
    const bar = html("i", { class: mean < 0 ? "loss" : "gain", style: `width: ${(50 * Math.abs(mean)) / reach}%` });
    const figure = html("td", {}, intent === played ? "played" : points(mean, error));
    return html("tr", {}, html("th", { scope: "row" }, intent), figure, html("td", { class: "bars" }, bar));
  });
  const caveat = ["Points more than the intent played, if ", html("bdi", {}, reference), " plays on from there."];
  const fold = folded("What each intent was worth", html("table", { class: "worth" }, ...rows), html("p", {}, ...caveat));
  fold.open = costly;
  return fold;
}
