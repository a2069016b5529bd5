"""Starts servers on loopback, and talks to them by plain HTTP."""

import http.client
import json
import re
import signal
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import openai
import psutil

from streamers import Interrupt
from streamers.backends.models.names import NotStoredError
from streamers.backends.models.on_disk import ModelFile
from streamers.events import End, Start, Text
from streamgen.server import http_server
from streamgen.server.catalog import Catalog
from streamgen.server.embedders import Embedders
from streamgen.server.guard import Access
from streamgen.server.loaded import LoadedModels
from streamgen.server.served import Served

from .running import read_until, start

KEY = {"Authorization": "Bearer key"}
CHAT_PATH = "/v1/chat/completions"
AUDIO_PATH = "/v1/audio/transcriptions"
RESPONSES_PATH = "/v1/responses"
MESSAGES_PATH = "/v1/messages"
LOG_LINE = re.compile(r"streamgen: [A-Z]+ /\S* (\d{3}|-) in [\d.]+ s.*")


class Scripted:
    """A backend that keeps each request, and answers with the events of `script`."""

    def __init__(self, info):
        self.info = info
        self.requests = []
        self.script = [Text("Hi")]
        self.finish_reason = "stop"

    def events(self, request, interrupt):
        self.requests.append(request)
        events = [Start(self.info.name), *self.script, End.empty(self.finish_reason)]
        return [replace(event, index=request.index) for event in events]

    def count(self, request):
        """A token is a character."""
        self.counted = request
        return sum(len(message.content) for message in request.messages)


class Client:
    def __init__(self, port, process=None):
        self.port = port
        self.process = process
        self.url = f"http://127.0.0.1:{port}/v1"
        self.log = []

    def sdk(self):
        """OpenAI's client, which checks each reply and event against its types."""
        return openai.OpenAI(
            base_url=self.url,
            api_key="key",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def anthropic_sdk(self):
        """Anthropic's client, as strict. Few tests need it, and it is slow to import."""
        import anthropic

        return anthropic.Anthropic(
            base_url=f"http://127.0.0.1:{self.port}",
            api_key="key",
            max_retries=0,
            http_client=anthropic.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def send(self, body, path=CHAT_PATH, headers=KEY, method="POST"):
        """Send bytes or JSON, and give the connection, for `with`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        data = body if isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, data, headers)
        return closing(connection)

    def ask(self, *arguments, **options):
        """The status and the text of the reply."""
        with self.send(*arguments, **options) as connection:
            reply = connection.getresponse()
            return reply.status, reply.read().decode()


def error_of(reply):
    """The status, the parameter at fault and the message of what `ask` gave."""
    status, body = reply
    error = json.loads(body)["error"]
    assert list(error) == ["message", "type", "param", "code"]
    return status, error["param"], error["message"]


def upload(data, name="a.ogg", **fields):
    """The arguments of `send` or `ask` that post a recording."""
    opening = "--edge\r\nContent-Disposition: form-data; name="
    text = "".join(f'{opening}"{key}"\r\n\r\n{value}\r\n' for key, value in fields.items())
    text += f'{opening}"file"; filename="{name}"\r\n\r\n'
    headers = KEY | {"Content-Type": "multipart/form-data; boundary=edge"}
    return text.encode() + data + b"\r\n--edge--\r\n", AUDIO_PATH, headers


@contextmanager
def serve(*flags, **options):
    """The real command, which must end by SIGTERM with nothing but its log on stderr."""
    with start("serve", *flags, "--port", 0, env={"STREAMGEN_API_KEY": "key"}, **options) as server:
        port = int(re.search(r":(\d+)/v1", read_until(server.stderr, "/v1\n"))[1])
        client = Client(port, psutil.Process(server.pid))
        yield client
        server.send_signal(signal.SIGTERM)
        client.log = server.communicate(timeout=20)[1].decode().splitlines()
        assert server.returncode == -signal.SIGTERM
        assert [line for line in client.log if not LOG_LINE.fullmatch(line)] == []


def catalog_of(backends):
    """It has these alone, whatever is stored."""
    files = {ModelFile(each.info.name, Path("/none", each.info.name)): each for each in backends}

    def find_stored(name):
        raise NotStoredError(name)

    return Catalog(list(files), files.get, list, find_stored)


@contextmanager
def serve_here(chats=(), speech=(), interrupt=None, **allowed):
    """A server on a thread of this process, for scripted backends."""
    interrupt = interrupt or Interrupt()
    loaded = LoadedModels()
    catalog = catalog_of(chats)
    for model in catalog.started():
        loaded.preload(model)
    served = Served(catalog, speech, Embedders(), loaded, interrupt)
    access = Access("key", on_loopback=True, **allowed)
    with http_server.listen("127.0.0.1", 0) as listener:
        client = Client(listener.getsockname()[1])
        arguments = (listener, served, access, client.log.append)
        thread = threading.Thread(target=http_server.run, args=arguments)
        thread.start()
        try:
            yield client
        finally:
            interrupt.request()
            thread.join()
