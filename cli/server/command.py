"""`streamgen serve` loads models and answers other programs over HTTP, as hosted APIs do."""

import ipaddress
import os
import re
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from typer import Typer

from streamers import Interrupt, StreamersError
from streamers.backends import models
from streamers.backends.models import DEFAULT_CHAT_MODEL
from streamers.backends.models.on_disk import ModelFile
from streamers.errors import UsageError
from streamers.protocols import ChatBackend

from ..hosting.local import ModelSpec, SpeechSpec, load
from ..hosting.opening import open_backend
from ..hosting.options import DEFAULT_PARALLEL, MAX_CONTEXT, gpu_layers_option, mention_unused_gpu
from ..hosting.resident.launch import make_room
from ..options.declaring import add_command, option, option_group, switch, typed_names
from ..options.shared import HardwareOptions, VerbosityOptions, offline_switch
from ..signals import interrupt
from ..terminal.console import Console

_EXTRA_MODULES = ("pydantic", "starlette", "uvicorn", "python_multipart")
_FALSE = ("", "0", "false", "f", "no", "n", "off")
_ORIGIN = re.compile(r"(?P<scheme>[a-z*][a-z0-9+.*-]*)://(?P<host>[^/\s,@?#]*)/?")
_HOST = re.compile(r"(?:(?P<name>[\w.*-]+)|\[(?P<address>[0-9a-f:]+)\])(?::\d+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}

SECTIONS = {
    "Common options": "--model --whisper-model --embedding-model --port",
    "Who can reach it": "--host --api-key --allow-origin --allow-host",
    "Speed and hardware": "--ctx-size --parallel --device --threads --gpu-layers --cache",
}


@option_group
class ServerOptions(VerbosityOptions):
    """The address, and who may use it."""

    host: str = option(
        "--host",
        metavar="ADDRESS",
        default="127.0.0.1",
        help="The address to listen on. Default: 127.0.0.1, which only this machine can reach. "
        "Any other needs --api-key.",
    )
    port: int = option(
        "--port",
        metavar="N",
        default=8080,
        min=0,
        max=65535,
        help="The port to listen on, or 0 for any free one. Default: 8080.",
    )
    api_key: str | None = option(
        "--api-key",
        metavar="KEY",
        envvar="STREAMGEN_API_KEY",
        help="Answer only clients that send this key. STREAMGEN_API_KEY sets it too.",
    )
    allow_origin: list[str] | None = option(
        "--allow-origin",
        metavar="ORIGIN",
        help="Let web pages and apps of this origin use the server, such as "
        "http://localhost:3000. Can be repeated, and * stands for any text. Default: none.",
    )
    allow_host: list[str] | None = option(
        "--allow-host",
        metavar="NAME",
        help="On loopback, also answer requests for this host name, such as a proxy's. "
        "Can be repeated, and * stands for any text.",
    )
    offline: bool = offline_switch()

    def __post_init__(self) -> None:
        if not (self.is_local or self.api_key):
            raise UsageError(
                f"other machines could reach {self.host}. Add --api-key, or set STREAMGEN_API_KEY.",
                "--host",
            )
        if not all(find_spec(name) for name in _EXTRA_MODULES):
            raise StreamersError('serve needs its extra. In the clone, run: pip install ".[serve]"')

    @property
    def is_local(self) -> bool:
        try:
            return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False


def _origin(given: str) -> str:
    """Return the origin as a browser sends it: in lower case, with no slash or default port."""
    if given in ("*", "null"):
        return given
    if not (found := _ORIGIN.fullmatch(given.lower())):
        raise UsageError(
            f"--allow-origin takes a scheme and a host, such as http://localhost:3000, "
            f"not {given!r}. Repeat it for each one.",
            "--allow-origin",
        )
    host = found["host"].removesuffix(_DEFAULT_PORTS.get(found["scheme"], ""))
    return f"{found['scheme']}://{host}"


def _host_name(given: str) -> str:
    """Return the name without its port, which a proxy may change."""
    if not (found := _HOST.fullmatch(given.lower())):
        raise UsageError(
            f"--allow-host takes a name, such as host.docker.internal, not {given!r}. "
            "Repeat it for each one.",
            "--allow-host",
        )
    return found["name"] or found["address"]


@option_group
class ServedModelOptions(HardwareOptions):
    """The models that are loaded before the first request, and the settings of any model."""

    model: list[str] | None = option(
        "-m",
        "--model",
        metavar="MODEL",
        help="A chat model to load at the start. Can be repeated, and the first is the default. "
        "Any other stored model is loaded when a request names it.",
    )
    whisper_model: str | None = option(
        "--whisper-model",
        metavar="MODEL",
        help="A speech model to serve, such as auto, parakeet or base.",
    )
    embedding_model: str | None = option(
        "--embedding-model",
        metavar="MODEL",
        help="The default model for embeddings. Default: all-MiniLM-L6-v2, if it is stored.",
    )
    ctx_size: int | None = option(
        "-c",
        "--ctx-size",
        metavar="N",
        min=1,
        max=MAX_CONTEXT,
        help="Context size in tokens, which a model's requests share. "
        "Default: 8192, or more for a long prompt or answer.",
    )
    gpu_layers: int | None = gpu_layers_option()
    parallel: int = option(
        "--parallel",
        metavar="N",
        default=DEFAULT_PARALLEL,
        min=1,
        max=256,
        help=f"How many requests a model answers at once. Default: {DEFAULT_PARALLEL}.",
    )
    cache: bool = switch(
        "--cache/--no-cache",
        help="Store clients' long prompts on disk, to reuse them after a restart. Default: off.",
    )
    typed: frozenset[str] = typed_names()

    @property
    def stores_prompts(self) -> bool:
        """STREAMGEN_SERVE_NO_CACHE overrules STREAMGEN_SERVE_CACHE, but not a typed --cache."""
        no_cache = os.environ.get("STREAMGEN_SERVE_NO_CACHE", "").lower()
        if "cache" not in self.typed and no_cache not in _FALSE:
            return False
        return self.cache

    @property
    def may_use_gpu(self) -> bool:
        return self.device != "cpu" and self.gpu_layers != 0

    def find_chat_models(self, offline: bool, console: Console) -> list[ModelFile]:
        names = self.model or []
        if not (names or self.whisper_model or self.embedding_model):
            names = [DEFAULT_CHAT_MODEL]
        if names and self.device == "auto" and self.gpu_layers != 0:
            mention_unused_gpu(console)
        return [
            ModelFile(name, models.chat_model(name, offline, console))
            for name in dict.fromkeys(names)
        ]

    def load_chat_model(self, file: ModelFile) -> ChatBackend:
        settings = self.hardware_settings() | {
            "ctx_size": self.ctx_size,
            "gpu_layers": self.gpu_layers,
            "parallel": self.parallel,
            "cache": self.stores_prompts,
            "serving": True,
            "offline": True,  # the file may have gone since it was found
        }
        spec = ModelSpec("chat", file.name, str(file.path), settings)
        make_room(spec)
        return cast(ChatBackend, load(spec))

    def find_embedding_model(self, offline: bool, console: Console) -> tuple[str, Path] | None:
        if not self.embedding_model:
            return None
        return self.embedding_model, models.embedding_model(self.embedding_model, offline, console)

    def find_speech_models(self, offline: bool, console: Console) -> list[SpeechSpec]:
        if not self.whisper_model:
            return []
        device = "auto" if self.device == "vulkan" else self.device  # that is for chat models
        path = models.speech_model(self.whisper_model, offline, console, device=device)
        # `offline` is for the speaker model, and those that `auto` chooses.
        settings = self.hardware_settings() | {"device": device, "offline": offline}
        return [SpeechSpec(ModelSpec("whisper", self.whisper_model, str(path), settings))]


def register(app: Typer) -> None:
    add_command(app, "serve", serve, SECTIONS)


def serve(served: ServedModelOptions, server: ServerOptions) -> None:
    """Serve models to other programs, with OpenAI's and Anthropic's APIs.

    \b
    Examples:
      streamgen serve
      streamgen serve -m owner/repo:Q4_K_M --whisper-model auto --port 8081
      streamgen serve --allow-origin http://localhost:3000
    """
    from .catalog import Catalog
    from .embedders import Embedders
    from .guard import Access
    from .http_server import listen, run
    from .loaded import LoadedModels, ServedModel
    from .served import Served

    origins = [_origin(each) for each in server.allow_origin or ()]
    hosts = [_host_name(each) for each in server.allow_host or ()]
    access = Access(server.api_key, server.is_local, origins, hosts)
    with Console(quiet=server.quiet, verbose=server.verbose) as console, ExitStack() as opened:
        listener = listen(server.host, server.port)
        files = interrupt.wait_for(lambda: served.find_chat_models(server.offline, console))
        chats = Catalog(files, served.load_chat_model)
        named = interrupt.wait_for(lambda: served.find_embedding_model(server.offline, console))
        embedders = Embedders(served.threads, named)
        loaded = LoadedModels(served.may_use_gpu)
        # Ctrl-C does not wait for a batch, unless prompts in memory are still to be stored.
        opened.callback(lambda: loaded.close(served.stores_prompts or not interrupt.requested))
        started: list[ServedModel[Any]] = [*chats.started(), *embedders.started()]
        for model in started:
            console.on_step(f"Loading {model.name}")
            interrupt.wait_for(partial(loaded.preload, model))
        speech = [
            opened.enter_context(open_backend(spec, console, preload=True))
            for spec in interrupt.wait_for(
                lambda: served.find_speech_models(server.offline, console)
            )
        ]
        console.drop_panel()
        if served.stores_prompts:
            console.note(
                f"clients' prompts are stored in {models.cache_dir() / 'prompts'}. "
                "To delete them, run: streamgen models remove prompts"
            )
        if not access.key and {"*", "null"} & {*access.origins, *access.hosts}:
            console.warn("any web page that you open can now use this server. Add --api-key.")
        host = f"[{server.host}]" if ":" in server.host else server.host
        console.note(f"serving at http://{host}:{listener.getsockname()[1]}/v1")
        stopping = Interrupt()  # the server also requests it, if the GPU fails
        with interrupt.waking(stopping.request):
            offered = Served(chats, speech, embedders, loaded, stopping, served.ctx_size)
            run(listener, offered, access, console.note)
        if not interrupt.requested:
            raise StreamersError("the GPU failed, so the server has stopped. Start it again.")
