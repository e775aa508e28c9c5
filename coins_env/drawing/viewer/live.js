// A game that a host sends as it is played, in JSON messages of five types:
//   snapshot  first: config, variant, policyNames, and the frames and events so far
//   seats     policyNames and joined, whenever they change; sent only once it has been asked for
//   beat      policyNames, and the frames and events of one more beat
//   final     results, and the `end` event
//   pong      the answer to a ping, which tells a quiet game from a connection that has gone silent

const PING_SECONDS = 4;
const MOST_UNANSWERED = 3; // pings, not seconds, because a hidden tab's timers run late

/** A proxy names the socket in `?address=`. A player's page is given the seat's, but only watches. */
function socketAddress(socketPath) {
  const address = new URL(new URLSearchParams(location.search).get("address") || socketPath, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  address.hash = "";
  if (address.pathname.endsWith("/player")) {
    address.pathname = address.pathname.replace(/player$/, "global");
    for (const name of ["slot", "token"]) address.searchParams.delete(name);
  }
  return address;
}

/** What the page shows, which may be well behind what the host has sent. */
function standing({ game, tick, playing }) {
  if (game.results && tick === game.lastTick) return "Game over";
  if (!game.beats) return "Waiting for the first beat";
  if (!playing) return "Paused";
  if (game.results) return "Replaying";
  return game.beats - game.beatOf(tick) > 1 ? "Catching up" : "● Live";
}

function follow(socketPath) {
  let game = null;
  let socket = null;
  let trouble = "";
  let pinging = 0; // the timer
  let unanswered = 0;
  const player = new Player({ onChange: report });

  function report() {
    const status = trouble || (game ? standing(player.state) : "Connecting…");
    if ($("status").textContent !== status) $("status").textContent = status; // it is read aloud
    $("status").className = trouble ? "lost" : status === "● Live" ? "live" : "";
    $("reconnect").hidden = !trouble;
    $("skip").hidden = !["Paused", "Replaying", "Catching up"].includes(status);
    $("skip").textContent = game?.results ? "Skip to the end" : "Go live";
  }

  function goLive() {
    player.load(game, { tick: game.results ? game.lastTick : game.firstTickOf(game.beatOf(game.lastTick)), playing: true });
  }

  function hear({ data }) {
    const message = JSON.parse(data);
    [trouble, unanswered] = ["", 0];
    if (message.type === "snapshot") {
      game = new Game(message);
      goLive();
    } else if (["seats", "beat", "final"].includes(message.type)) {
      game.add(message);
      player.refresh();
    }
    report();
  }

  function warn(words) {
    if (!game?.results) trouble = game ? words : "Cannot reach the host";
    report();
  }

  /** A silent socket stays open, so the warning goes by itself if messages come again. */
  function ping() {
    if (++unanswered > MOST_UNANSWERED) warn("No word from the host");
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type: "ping" }));
  }

  function connect() {
    clearInterval(pinging);
    if (socket) {
      socket.onmessage = socket.onclose = null;
      socket.close();
    }
    game = null;
    [trouble, unanswered] = ["", 0];
    try {
      socket = new WebSocket(socketAddress(socketPath));
      socket.onopen = () => socket.send(JSON.stringify({ type: "seats" }));
      socket.onmessage = hear;
      socket.onclose = () => {
        clearInterval(pinging);
        warn("Connection lost");
      };
      pinging = setInterval(ping, 1000 * PING_SECONDS);
    } catch {
      trouble = "The address in this link is not a socket's";
    }
    report();
  }

  $("reconnect").onclick = connect;
  $("skip").onclick = goLive;
  connect();
}
