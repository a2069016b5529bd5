"""`streamgen serve` loads models and answers other programs over HTTP, as OpenAI's API does."""

import ipaddress
import os
import re
from contextlib import ExitStack
from importlib.util import find_spec

from typer import Typer

from streamers import Interrupt, StreamersError
from streamers.backends import models
from streamers.backends.models import DEFAULT_CHAT_MODEL
from streamers.errors import UsageError

from ..hosting.local import ChatSpec, ModelSpec, SpeechSpec
from ..hosting.opening import open_backend
from ..hosting.options import DEFAULT_PARALLEL, MAX_CONTEXT, gpu_layers_option, mention_unused_gpu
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
    "Common options": "--model --whisper-model --port",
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
    """The models, which are loaded before the first request, but for some that `auto` chooses."""

    model: list[str] | None = option(
        "-m",
        "--model",
        metavar="MODEL",
        help="A chat model to serve. Can be repeated, and the first is the default.",
    )
    whisper_model: str | None = option(
        "--whisper-model",
        metavar="MODEL",
        help="A speech model to serve, such as auto, parakeet or base.",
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

    def find_chat_models(self, offline: bool, console: Console) -> list[ChatSpec]:
        names = self.model or []
        if not (names or self.whisper_model):
            names = [DEFAULT_CHAT_MODEL]
        settings = self.hardware_settings() | {
            "ctx_size": self.ctx_size,
            "gpu_layers": self.gpu_layers,
            "parallel": self.parallel,
            "cache": self.stores_prompts,
            "serving": True,
        }
        if names and self.device == "auto" and self.gpu_layers != 0:
            mention_unused_gpu(console)
        paths = {name: models.chat_model(name, offline, console) for name in dict.fromkeys(names)}
        return [ChatSpec(ModelSpec("chat", name, str(paths[name]), settings)) for name in paths]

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
    """Serve models to other programs, with an OpenAI-compatible API.

    \b
    Examples:
      streamgen serve
      streamgen serve -m owner/repo:Q4_K_M --whisper-model auto --port 8081
      streamgen serve --allow-origin http://localhost:3000
    """
    from .guard import Access
    from .http_server import listen, run
    from .served import Served

    origins = [_origin(each) for each in server.allow_origin or ()]
    hosts = [_host_name(each) for each in server.allow_host or ()]
    access = Access(server.api_key, server.is_local, origins, hosts)
    with Console(quiet=server.quiet, verbose=server.verbose) as console, ExitStack() as loaded:
        listener = listen(server.host, server.port)
        chats = [
            loaded.enter_context(open_backend(spec, console))
            for spec in interrupt.wait_for(lambda: served.find_chat_models(server.offline, console))
        ]
        speech = [
            loaded.enter_context(open_backend(spec, console, preload=True))
            for spec in interrupt.wait_for(
                lambda: served.find_speech_models(server.offline, console)
            )
        ]
        console.drop_panel()
        if chats and served.stores_prompts:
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
            run(listener, Served(chats, speech, stopping), access, console.note)
        if served.stores_prompts:  # even after Ctrl-C, wait for what is in memory to be stored
            for chat in chats:
                chat.close()
        if not interrupt.requested:
            raise StreamersError("the GPU failed, so the server has stopped. Start it again.")
