"""An OpenAI-compatible server on loopback, which keeps each request and replies as it is told."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BREAK = "the connection breaks"
HANG = "nothing more comes"


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def saying(*pieces, finish_reason="stop"):
    return [*(delta(content=piece) for piece in pieces), delta(finish_reason)]


def refusing(status, message="no", **fields):
    return status, {"error": {"message": message, **fields}}


class MockServer(ThreadingHTTPServer):
    """A reply is a list of chunks, a status with a body, or a function from the request to one.

    Each request takes the next of `replies`, and the last one repeats.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.cards = [{"id": "fox", "owned_by": "acme"}]
        self.replies = [saying("Hel", "lo ", "there")]
        self.requests = []
        self.headers = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.headers.append(self.headers)
        self._send_json(200, {"data": self.server.cards})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.requests.append(body)
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if callable(reply):
            reply = reply(body)
        if isinstance(reply, tuple):
            self._send_json(*reply)
        else:
            self._stream(reply)

    def _send_json(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        if "location" in body:
            self.send_header("Location", body["location"])
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, chunks):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        for chunk in chunks:
            if chunk == HANG:
                self.server.closing.wait()
            if chunk in (BREAK, HANG):
                return
            data = f"data: {json.dumps(chunk)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def end_headers(self):
        self.send_header("Connection", "close")
        super().end_headers()

    def log_message(self, *arguments):
        pass
