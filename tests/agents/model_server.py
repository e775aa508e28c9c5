"""A stand-in on loopback for a chat-completion server and for both of Bedrock's routes.

    with ModelServer(['{"intent": "hold"}', Status(429), STALL]) as server:
        policy = load_policy("llm:neighbour", **server.options("converse"))

The script is one answer, a list of answers whose last repeats, or a function from a Request to an
answer. An answer is the model's text (or None), a Thought, a Status, a Raw body, STALL, TRICKLE or
HANG_UP.
"""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROUTES = ("chat", "converse", "invoke")
VALID = '{"intent": "take_mine"}'
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
STALL, TRICKLE, HANG_UP = object(), object(), object()
_USED_PORTS = set()


@dataclass
class Status:
    code: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


@dataclass
class Thought:
    """A reasoning model's answer. With no text, the length limit cut it off."""

    thinking: str
    text: str | None = VALID


@dataclass
class Raw:
    body: bytes
    code: int = 200


HTML = Raw(b"<html><body>Please sign in</body></html>")


@dataclass
class Request:
    path: str
    headers: Message
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def route(self):
        return self.path.rpartition("/")[2].replace("completions", "chat")

    @property
    def system(self):
        if self.route == "chat":
            return self.body["messages"][0]["content"]
        return self.body["system"][0]["text"] if self.route == "converse" else self.body["system"]

    @property
    def user(self):
        content = self.body["messages"][-1]["content"]
        return content[0]["text"] if self.route == "converse" else content

    @property
    def seat(self):
        return int(self.user.startswith("You are Cobalt"))


def envelope(route, text):
    if route == "chat":
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        return {"choices": [{"message": {"role": "assistant", "content": text}}], "usage": usage}
    if route == "converse":
        message = {"role": "assistant", "content": [] if text is None else [{"text": text}]}
        usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS}
        return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return {"content": [] if text is None else [{"type": "text", "text": text}], "usage": usage}


def thoughtful(route, thought):
    body, cut_off = envelope(route, thought.text), thought.text is None
    if route == "chat":
        body["choices"][0]["message"]["reasoning_content"] = thought.thinking
        body["choices"][0]["finish_reason"] = "length" if cut_off else "stop"
    elif route == "converse":
        block = {"reasoningContent": {"reasoningText": {"text": thought.thinking}}}
        body["output"]["message"]["content"].insert(0, block)
        body["stopReason"] = "max_tokens" if cut_off else "end_turn"
    else:
        body["content"].insert(0, {"type": "thinking", "thinking": thought.thinking})
        body["stop_reason"] = "max_tokens" if cut_off else "end_turn"
    return body


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script=VALID, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        while self.server_port in _USED_PORTS:  # a pause that an earlier server asked for may hold
            self.server_close()
            super().__init__(("127.0.0.1", 0), _Handler)
        _USED_PORTS.add(self.server_port)
        self.script, self.delay = script, delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def options(self, route="chat"):
        """The arguments of `load_policy` that lead here."""
        if route == "chat":
            return {"model": "openai:stand-in", "base_url": f"{self.url}/v1"}
        return {
            "model": "bedrock:stand-in",
            "base_url": self.url,
            "invoke_model": route == "invoke",
        }

    def flags(self):
        """The same for a command."""
        return ["--model", "openai:stand-in", "--base-url", f"{self.url}/v1"]

    def answer(self, request):
        with self.lock:
            number = len(self.requests)
            self.requests.append(request)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            self.closing.wait(self.delay)
            if isinstance(self.script, list):
                return self.script[min(number, len(self.script) - 1)]
            return self.script(request) if callable(self.script) else self.script
        finally:
            with self.lock:
                self.in_flight -= 1


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with contextlib.suppress(ConnectionError):  # the client gave up
            if body := self.rfile.read(int(self.headers["Content-Length"])):
                request = Request(self.path, self.headers, json.loads(body))
                self._send(request, self.server.answer(request))

    def _send(self, request, answer):
        if answer is STALL:
            self.server.closing.wait()
        elif answer is TRICKLE:
            self._head(200, 10**6)
            while not self.server.closing.wait(0.02):
                self.wfile.write(b" ")
        elif isinstance(answer, Status):
            body = {"message": answer.message}
            body = json.dumps({"error": body} if request.route == "chat" else body).encode()
            self._head(answer.code, len(body), answer.headers)
            self.wfile.write(body)
        elif isinstance(answer, Raw):
            self._head(answer.code, len(answer.body))
            self.wfile.write(answer.body)
        elif isinstance(answer, Thought):
            self._send(request, Raw(json.dumps(thoughtful(request.route, answer)).encode()))
        elif answer is not HANG_UP:
            self._send(request, Raw(json.dumps(envelope(request.route, answer)).encode()))

    def _head(self, code, length, headers=None):
        self.send_response(code)
        for name, value in {"Content-Length": str(length), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
