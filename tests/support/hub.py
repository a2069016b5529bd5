"""A stand-in for the Hugging Face hub, on loopback, that serves the folders under one root."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "0" * 40


class Hub(ThreadingHTTPServer):
    """While `stalled` is set, a download of weights stops halfway."""

    daemon_threads = True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root
        self.requests = []
        self.stalled = False
        self.broken = None
        self.listed = REVISION
        self.halfway = threading.Event()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def downloads(self):
        return [
            path.rpartition("/")[2]
            for verb, path in self.requests
            if verb == "GET" and "/resolve/" in path
        ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path))
        place = hub.root / re.sub(f"^/api/models|/resolve/({REVISION}|main)", "", path)[1:]
        place = place.parent.parent if place.parent.name == "revision" else place
        if place.name == hub.broken:
            self.send_error(400)
            return
        if not place.exists():
            self.send_error(404)
            return
        if place.is_dir():
            files = [{"rfilename": file.name} for file in place.iterdir()]
            body = json.dumps({"id": place.name, "sha": hub.listed, "siblings": files}).encode()
        else:
            body = place.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            with suppress(OSError):
                if hub.stalled and place.suffix in (".safetensors", ".gguf"):
                    self.wfile.write(body[: len(body) // 2])
                    hub.halfway.set()
                    hub.closing.wait(60)
                else:
                    self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
