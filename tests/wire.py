"""Chat Completions as bytes, and a loopback server that sends them."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(finish_reason=None, **delta):
    return {"id": "same-id", "choices": [{"delta": delta, "finish_reason": finish_reason}]}


def text_chunks(*pieces):
    return [*(chunk(content=piece) for piece in pieces), chunk("stop")]


def sse(*chunks):
    return "".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode()


class Server(ThreadingHTTPServer):
    """`answer(body)` gives an iterable of chunks, or a tuple of a status and a JSON body."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = answer
        self.bodies, self.keys = [], []
        self.client_left = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"].removeprefix("Bearer "))
        answer = self.server.answer(body)
        is_error = isinstance(answer, tuple)
        self.send_response(answer[0] if is_error else 200)
        self.send_header("Content-Type", "application/json" if is_error else "text/event-stream")
        self.end_headers()
        try:
            for data in [json.dumps(answer[1]).encode()] if is_error else map(sse, answer):
                self.wfile.write(data)
        except ConnectionError:
            self.server.client_left.set()

    def log_message(self, *_): ...


def serving(answer):
    return running(Server(answer))


@contextmanager
def running(server):
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
