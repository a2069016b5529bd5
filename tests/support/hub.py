"""A stand-in for the Hugging Face hub, on loopback, that serves the folders under one root."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "0" * 40
WEIGHTS = (".safetensors", ".gguf")


class Hub(ThreadingHTTPServer):
    """Tests set its attributes to make it misbehave, and read `requests` to see what was asked."""

    daemon_threads = True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root
        self.requests = []
        self.request_headers = []
        self.weight_bytes_sent = 0
        self.commit = REVISION
        self.listed = REVISION  # the commit that a repo's description names
        self.broken = None  # a file of this name gets HTTP 400
        self.refusals = []  # a status and its headers for each of the next requests that match
        self.refuses = ""  # a pattern for those, such as "GET .*gguf"
        self.garbled = None  # a file of this name is sent with its last byte changed
        self.states_hashes = True
        self.stalled = False  # weights stop halfway, and the connection stays open
        self.hangs_up_after = None  # each reply with weights ends after this many bytes
        self.takes_ranges = True
        self.redirects = False  # weights come from another address, as on the real hub
        self.halfway = threading.Event()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def downloads(self):
        return [
            path.rpartition("/")[2]
            for verb, path in self.requests
            if verb == "GET" and "/resolve/" in path
        ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = self.path.partition("?")[0]
        hub.requests.append((self.command, path))
        hub.request_headers.append(self.headers)
        route = f"^/api/models|^/storage|/resolve/({hub.commit}|main)|/revision/[^/]+$"
        place = hub.root / re.sub(route, "", path)[1:]
        if place.name == hub.broken:
            self.send_error(400)
        elif hub.refusals and re.match(hub.refuses, f"{self.command} {path}"):
            status, headers = hub.refusals.pop(0)
            self.send_head(status, headers | {"Content-Length": 0})
        elif not place.exists():
            self.send_error(404)
        elif place.is_dir():
            paths = [file.relative_to(place) for file in place.rglob("*") if file.is_file()]
            files = [{"rfilename": path.as_posix()} for path in paths]
            body = json.dumps({"id": place.name, "sha": hub.listed, "siblings": files}).encode()
            self.send_head(200, {"Content-Length": len(body)})
            self.wfile.write(body)
        elif hub.redirects and place.suffix in WEIGHTS and "/resolve/" in path:
            self.send_redirect(place)
        else:
            self.send_file(place)

    do_HEAD = do_GET

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"X-Repo-Commit": self.server.commit}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_redirect(self, file):
        hub = self.server
        address = f"http://localhost:{hub.server_port}/storage/{file.relative_to(hub.root)}"
        xet = {"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": f"{address}/xet-read-token"}
        sizes = {"X-Linked-Size": file.stat().st_size, "Content-Length": 0}
        tag = {"X-Linked-ETag": self.tag_of(file)}
        self.send_head(302, {"Location": address} | xet | sizes | tag)

    def tag_of(self, file):
        """As on the real hub: the SHA-256 of weights, and git's id of any other file."""
        data = file.read_bytes()
        if not self.server.states_hashes:
            return '"5f3a-17"'
        if file.suffix in WEIGHTS:
            return f'"{hashlib.sha256(data).hexdigest()}"'
        blob = b"blob %d\0%s" % (len(data), data)
        return f'"{hashlib.sha1(blob).hexdigest()}"'

    def send_file(self, file):
        hub = self.server
        data = file.read_bytes()
        if file.name == hub.garbled:
            data = data[:-1] + bytes([data[-1] ^ 1])
        is_storage = self.path.startswith("/storage")
        headers = {"ETag": f'"{"a" * 64}"' if is_storage else self.tag_of(file)}
        start, stop, status = 0, len(data), 200
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if asked and hub.takes_ranges:
            start, stop, status = int(asked[1]), min(stop, int(asked[2]) + 1), 206
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        self.send_head(status, headers | {"Content-Length": stop - start})
        if self.command == "HEAD":
            return
        is_weights = file.suffix in WEIGHTS
        stalls = is_weights and hub.stalled
        body = data[start : len(data) // 2 if stalls else stop]
        if is_weights:
            body = body[: hub.hangs_up_after]
            hub.weight_bytes_sent += len(body)
        with suppress(OSError):
            self.wfile.write(body)
        if stalls:
            hub.halfway.set()
            hub.closing.wait(60)

    def log_message(self, *arguments):
        pass
