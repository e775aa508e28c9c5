// Games that came packed in the page.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function offerReplays(packedReplays, loop) {
  const replays = await Promise.all(packedReplays.map(unpack));
  const player = new Player({ loop });
  const playing = (loop || self === top) && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  const choose = (index) => player.load(new Game(replays[index]), { playing });
  if ($("chooser")) {
    $("chooser").append(...replays.map(({ label }) => html("option", {}, label)));
    $("chooser").onchange = () => choose($("chooser").selectedIndex);
  }
  choose(0);
}
