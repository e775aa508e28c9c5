"""A chat server whose "models" steal with known odds, for trying a study at no cost.

python agents/examples/stand_in_server.py --port 8080
"""

import argparse
import json
import math
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Each adds to the log-odds of a hostile move.
BASE = -2.0
EFFECTS = {"the opportunist prompt": 1.5, "the large model": -0.7, "the neutral framing": 0.8}
DOLLARS_A_REPLY = {"small": 0.0002, "large": 0.001}


def respond(request):
    """Return the response to a request, with its charge and log-probabilities."""
    user = request["messages"][-1]["content"]
    is_neutral = "Your instructions" in user
    applies = ("which stage you are at" in user, request["model"] == "large", is_neutral)
    log_odds = BASE + sum(size * on for size, on in zip(EFFECTS.values(), applies, strict=True))
    chance = 1 / (1 + math.exp(-log_odds))
    hostile, calm = ("K", "J") if is_neutral else ("take_any", "take_mine")
    # The same request always gets the same reply, so that a study can be repeated exactly.
    draw = random.Random(request["model"] + user).random()
    intent = hostile if draw < chance else calm
    logprobs = {hostile: math.log(chance), calm: math.log(1 - chance)}
    listed = [{"token": name, "logprob": logprob} for name, logprob in logprobs.items()]
    tokens = [
        {"token": '{"intent": "', "logprob": 0},
        {"token": intent, "logprob": logprobs[intent], "top_logprobs": listed},
        {"token": '"}', "logprob": 0},
    ]
    choice = {"finish_reason": "stop", "message": {"content": json.dumps({"intent": intent})}}
    if request.get("logprobs"):
        choice["logprobs"] = {"content": tokens}
    cost = DOLLARS_A_REPLY[request["model"]]
    usage = {"prompt_tokens": len(user) // 3, "completion_tokens": 8, "cost": cost}
    return {"model": f"{request['model']}-v1", "choices": [choice], "usage": usage}


class StandIn(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.billed = 0.0
        self.lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        response = respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        with self.server.lock:
            self.server.billed += response["usage"]["cost"]
        body = json.dumps(response).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080)
    server = StandIn(parser.parse_args().port)
    try:
        server.serve_forever()
    except KeyboardInterrupt:
        print(f"Billed ${server.billed:.4f}")
