// Games that came packed in the page. A link or the framing page can ask for a game and a beat.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function offerReplays(labels, packedReplays, loop) {
  const player = new Player({ loop });
  const playing = (loop || self === top) && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  let chosen = 0;
  let requests = 0;

  /** `game` is a label or an index. One that is unknown or absent leaves the choice as it is. */
  async function show({ game, beat }) {
    const index = labels.includes(game) ? labels.indexOf(game) : /^\d+$/.test(game) && Number(game);
    if (index in labels) chosen = index;
    $("chooser").selectedIndex = chosen;
    $("chosen").textContent = labels[chosen];
    const request = ++requests;
    const replay = await unpack(packedReplays[chosen]);
    if (request !== requests) return;
    player.load(new Game(replay), { playing });
    if (!parseInt(beat)) return;
    player.study(parseInt(beat));
    // A frame that is about to get the height it asks for will move what has just come into view.
    if (self !== top && wantedHeight() !== innerHeight) addEventListener("resize", () => player.reveal(), { once: true });
  }

  $("choice").hidden = labels.length < 2;
  $("chooser").append(...labels.map((label) => html("option", {}, label)));
  $("chooser").onchange = () => show({ game: $("chooser").selectedIndex });
  onmessage = ({ source, data }) => source === parent && data?.type === "coins.show" && show(data);
  onhashchange = () => show(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
  onhashchange();
  if (self !== top) new ResizeObserver(tellHeight).observe(document.querySelector("main"));
}

/** The height at which a frame needs no scroll bar of its own. */
function wantedHeight() {
  const main = document.querySelector("main");
  const height = main.offsetTop + (parseFloat(getComputedStyle(main).getPropertyValue("--ideal")) || main.offsetHeight);
  return Math.ceil(height) + 13;
}

function tellHeight() {
  if (!document.querySelector("main").hidden) parent.postMessage({ type: "coins.height", height: wantedHeight() }, "*");
}
