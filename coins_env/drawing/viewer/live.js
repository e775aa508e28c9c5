// A game that a host sends as it is played, in JSON messages of three types:
//   snapshot  first: config, variant, policyNames, and the frames and events so far
//   beat      policyNames, and the frames and events of one more beat
//   final     results, and the `end` event

function follow(socketPath) {
  const player = new Player();
  const address = new URL(socketPath, location.href);
  address.protocol = address.protocol.replace("http", "ws");

  function report(status, lost = false) {
    $("status").textContent = status;
    $("status").classList.toggle("lost", lost);
    $("reconnect").hidden = !lost;
  }

  function connect() {
    let game = null;
    const socket = new WebSocket(address);
    report("Connecting…");
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "snapshot") {
        game = new Game(message);
        player.load(game, { tick: game.firstTickOf(game.beatOf(game.lastTick)), playing: true });
      } else if (message.type === "beat" || message.type === "final") {
        game.add(message);
        player.refresh();
      } else return;
      report(game.results ? "Game over" : game.beats ? "● Live" : "Waiting for the first beat");
    };
    socket.onclose = () => {
      if (!game?.results) report(game ? "Connection lost" : "Cannot reach the host", true);
    };
  }

  $("reconnect").onclick = connect;
  connect();
}
