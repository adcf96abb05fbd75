"""A loopback server of chat completions that replies by the script, and keeps each request."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any

from benchmarks.prompts.script import reply_to


@contextmanager
def recording() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """The server's URL, and the requests that it has had."""
    requests: list[dict[str, Any]] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            is_stream = requests[-1].get("stream", False)
            body = json.dumps(completion(reply_to(requests[-1]), len(requests), is_stream))
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/event-stream" if is_stream else "application/json"
            )
            self.end_headers()
            self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if is_stream else body).encode())

        def log_message(self, *_: object) -> None: ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


def completion(reply: str | tuple[str, str], number: int, is_stream: bool) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply}
    if isinstance(reply, tuple):
        function = {"name": reply[0], "arguments": reply[1]}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    reason = "stop" if isinstance(reply, str) else "tool_calls"
    choice = {"index": 0, "delta" if is_stream else "message": message, "finish_reason": reason}
    kind = "chat.completion.chunk" if is_stream else "chat.completion"
    return {"id": f"c{number}", "object": kind, "created": 1, "model": "m", "choices": [choice]}
