"""A webhook receiver on loopback. It runs on threads, so sync and async tests can both use it.

with Receiver() as receiver:
    receiver.script(503, Answer(429, headers={"Retry-After": "1"}), DROP)  # then 200s
    ...  # notify receiver.url, signing with receiver.secret
    wait_for(lambda: receiver.events("run.succeeded"))
"""

import base64
import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@dataclass(frozen=True)
class Answer:
    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)


DROP = Answer(0)  # close the connection without a reply
HANG = Answer(-1)  # the same, but only once `release` is called


@dataclass
class Received:
    method: str
    path: str
    headers: dict  # names in lower case
    body: bytes
    at: float = field(default_factory=time.monotonic)
    status: int = 0  # of the answer

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def id(self):
        return self.headers["webhook-id"]


class Receiver:
    """Answers from the script, then from `respond(request)`, then with 200.

    An answer is a status code or an `Answer`. With a secret, a bad signature gets 401.
    """

    def __init__(self, *, secret=SECRET, respond=None, port=0, tls=None):
        self.secret = secret
        self.respond = respond
        self.requests = []
        self._script = deque()
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *answers):
        self._script.extend(answers)

    def release(self):
        self._released.set()

    @property
    def accepted(self):
        return [request for request in self.requests if 200 <= request.status < 300]

    def events(self, type=None):
        """The bodies of the accepted requests, repeats included."""
        bodies = [request.json for request in self.accepted]
        return [body for body in bodies if type in (None, body["type"])]

    @property
    def types(self):
        return [event["type"] for event in self.events()]

    def _answer(self, request):
        with self._lock:
            answer = self._choose(request) or 200
            answer = Answer(answer) if isinstance(answer, int) else answer
            request.status = answer.status
            self.requests.append(request)
        if answer is HANG:
            self._released.wait()
        return answer

    def _choose(self, request):
        if self.secret:
            try:
                Webhook(self.secret).verify(request.body, request.headers)
            except WebhookVerificationError as error:
                return Answer(401, str(error))
        if self._script:
            return self._script.popleft()
        return self.respond and self.respond(request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        with suppress(OSError):  # the sender may be killed at any point
            if len(body := self.rfile.read(length)) < length:
                return
            headers = {name.lower(): value for name, value in self.headers.items()}
            answer = self.server.receiver._answer(Received(self.command, self.path, headers, body))
            if answer.status > 0:
                self._send(answer)

    do_GET = do_POST

    def _send(self, answer):
        body = answer.body.encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
