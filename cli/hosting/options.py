"""The options that say which model a command uses, how it is loaded, and where it runs."""

import os
import re
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Literal

from streamers import StreamersError, TranscriptionRequest
from streamers.backends.models import DEFAULT_CHAT_MODEL, cache_dir
from streamers.backends.models.speech_default import (
    AUTO,
    WHISPER,
    choose_speech_model,
    may_have_nvidia_gpu,
    needs_whisper,
)
from streamers.errors import UsageError

from ..options.declaring import option, option_group, refuse_together, switch, typed_names
from ..options.shared import DisplayOptions, HardwareOptions
from ..terminal.console import Console
from ..terminal.streams import STDERR

_CHECKED = "notes/unused-gpu-1"  # an empty file
_LISTING_SECONDS = 5

SMALLER_CHAT_MODELS = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")
DEFAULT_PARALLEL = 16
MAX_CONTEXT = 1 << 24
_ONLY_FOR_A_LOCAL_MODEL = ("device", "threads", "gpu_layers", "keep")
_AT_A_SERVER = re.compile(r"(?P<name>.+) at (?P<url>https?://\S+)")

SMALLER_SPEECH_MODELS = ("base", "tiny")
_Int8 = Literal["int8", "int8_float32", "int8_float16", "int8_bfloat16"]
ComputeType = Literal["auto", _Int8, "float16", "bfloat16", "float32"]

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smh]?)")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_KEPT_IN_A_TERMINAL = "5m"

_LOCAL = re.compile(r"local:(\d{1,9})")
_ADDRESS = re.compile(r"((?P<scheme>tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})/?")
_LAST_PORT = 65535
_WORKERS_ON_ANY_MACHINE = 8  # a machine with more CPUs may have a worker for each


def gpu_layers_option() -> Any:
    return option(
        "-ngl",
        "--gpu-layers",
        metavar="N",
        min=-1,
        max=9999,
        help="How many of the model's layers go on the GPU. Default: as many as fit.",
    )


@option_group
class ChatModelOptions(HardwareOptions):
    """The model of `generate` and `chat`."""

    model: str = option(
        "-m",
        "--model",
        metavar="MODEL",
        default=DEFAULT_CHAT_MODEL,
        help="A GGUF file, a folder, a Hugging Face repo such as owner/name:Q4_K_M, or a model "
        f"that ollama or LM Studio has. Default: {DEFAULT_CHAT_MODEL}.",
    )
    remote: str | None = option(
        "--remote",
        metavar="URL",
        help="Send the work to this OpenAI-compatible server, whose model -m then names. "
        "Put any key in STREAMGEN_REMOTE_KEY.",
    )
    ctx_size: int | None = option(
        "-c",
        "--ctx-size",
        metavar="N",
        min=0,
        max=MAX_CONTEXT,
        help="Context size in tokens, for the prompt and the answer together. "
        "Default: 8192, or more for a long prompt.",
    )
    gpu_layers: int | None = gpu_layers_option()
    no_cache: bool = switch(
        "--no-cache", help="Don't use the prompt cache, which keeps long prompts on disk."
    )
    typed: frozenset[str] = typed_names()

    def __post_init__(self) -> None:
        if not self.remote_url:
            return
        if not {"model", "remote"} <= self.typed:  # a server's name for a model may be a path
            is_a_file = os.path.isfile(self.model)  # noqa: PTH113
            refuse_together("--remote", self.remote, model=is_a_file)
        for name in self.typed.intersection(_ONLY_FOR_A_LOCAL_MODEL):
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"{flag} can't be used with --remote. Drop one.", "--remote")

    @property
    def remote_url(self) -> str | None:
        if not self.remote:
            return None
        from .remote.address import base_url

        return base_url(self.remote)

    def new_scope(self) -> str:
        """Under --no-cache, a resident process shares nothing with other commands either."""
        return os.urandom(8).hex() if self.no_cache else ""


def at_server(name: str, url: str) -> str:
    """What a conversation calls a server's model, so that it is never taken for one to download."""
    return f"{name} at {url}"


def name_and_server(model: str) -> tuple[str, str | None]:
    """The parts that `at_server` joined. A local model has no server."""
    found = _AT_A_SERVER.fullmatch(model)
    return (found["name"], found["url"]) if found else (model, None)


@option_group
class SpeechModelOptions(HardwareOptions):
    """The model of `transcribe`."""

    model: str | None = option(
        "-m",
        "--model",
        metavar="MODEL",
        help="Whisper, from fastest to best: tiny, base, small, medium, turbo or large-v3. Or "
        "parakeet, for 25 European languages. Or a folder, or a Hugging Face repo. "
        "Default: auto, which takes parakeet where it can, and else a Whisper.",
    )
    compute_type: ComputeType | None = option(
        "--compute-type",
        metavar="TYPE",
        help="Number format for the model, such as int8 or float16. "
        "Default: int8 on a CPU, float16 on a GPU.",
    )

    def name(self, request: TranscriptionRequest, is_remote: bool) -> str:
        """The model to open. Remote workers have their own memory and GPUs to choose by."""
        if self.model and self.model != AUTO:
            return self.model
        if is_remote:
            return WHISPER if needs_whisper(request) else AUTO
        return choose_speech_model(self.device, self.compute_type, request)


def mention_unused_gpu(console: Console) -> None:
    """Only a terminal is told. The engine and the driver are asked only the first time."""
    is_watched = os.isatty(STDERR) and not console.quiet
    if is_watched and may_have_nvidia_gpu() and _is_first_check():
        advice = unused_gpu_advice()
        if advice:
            console.note(advice)


def unused_gpu_advice() -> str | None:
    """Return what to tell the user, if there is an NVIDIA GPU and llama.cpp finds none."""
    from streamers.backends.llama import gpus

    if not may_have_nvidia_gpu() or gpus():
        return None
    name = _nvidia_gpu_name()
    if name is None:
        return None
    return (
        f"this build of llama.cpp can't use your {name}, so chat models run on the CPU.\n"
        "To use it, run this in streamgen's folder: make install GPU=cuda"
    )


def _is_first_check() -> bool:
    """Record the check. Where that can't be done, there is none, or else every run would pay."""
    record = cache_dir() / _CHECKED
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch(exist_ok=False)
        return True
    return False


def _nvidia_gpu_name() -> str | None:
    import subprocess

    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.check_output(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_LISTING_SECONDS,
        )
        return listing.decode(errors="replace").partition("\n")[0].strip() or None
    return None


@option_group
class RuntimeOptions(DisplayOptions):
    """The options of a command that runs a model, besides those of the model itself."""

    keep: str | None = option(
        "--keep",
        metavar="DURATION",
        help="Keep the model loaded for the next command: 30s, 5m, 1h, or 0 for not at all. "
        "Default: 5m in a terminal, off in scripts.",
    )
    typed: frozenset[str] = typed_names()

    def __post_init__(self) -> None:
        _ = self.keep_seconds  # so that a bad value is refused before any work

    @property
    def keep_seconds(self) -> float | None:
        """None means to use a resident process that is already there, but to start none."""
        given = self.keep or os.environ.get("STREAMGEN_KEEP")
        if not given and os.isatty(STDERR):
            given = _KEPT_IN_A_TERMINAL
        seconds = _parse_duration(given) if given else None
        if self.verbose:  # the engines' logs come only from a command's own process
            return 0
        return seconds

    @property
    def place(self) -> str | int | None:
        """A scheduler's address, the number of local workers, or None without a cluster."""
        return None

    @property
    def is_remote(self) -> bool:
        """Whether the workers get their own models, so that this machine needs none."""
        return isinstance(self.place, str)


def _parse_duration(given: str) -> float:
    found = _DURATION.fullmatch(given.strip())
    if not found:
        raise UsageError(f"--keep takes a time such as 30s, 5m, 1h or 0, not {given!r}.", "--keep")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


@option_group
class ClusterOptions(RuntimeOptions):
    """The options of a command whose model may also be on a cluster."""

    cluster: str | None = option(
        "--cluster",
        metavar="ADDRESS|local:N",
        help="Spread the work over a Dask cluster, such as tls://HOST:8786, or over N workers on "
        "this machine.",
    )
    cluster_timeout: int = option(
        "--cluster-timeout",
        metavar="SECONDS",
        default=30,
        min=1,
        max=10**6,
        help="How long to wait while the cluster has no scheduler or no worker. Default: 30.",
    )
    cluster_insecure: bool = switch(
        "--cluster-insecure",
        help="Use a cluster beyond this machine without TLS. Anyone on its network can then read "
        "your data and run code.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.place:
            _require_dask(for_local_workers=not self.is_remote)

    @property
    def place(self) -> str | int | None:
        return _parse_place(self.cluster, self.cluster_insecure) if self.cluster else None


def _parse_place(given: str, insecure: bool) -> str | int:
    given = given.strip()
    if local := _LOCAL.fullmatch(given):
        most = max(_WORKERS_ON_ANY_MACHINE, os.cpu_count() or 1)
        if not 1 <= int(local[1]) <= most:
            raise UsageError(
                f"--cluster takes from 1 to {most} local workers here, not {given}.", "--cluster"
            )
        return int(local[1])
    address = _ADDRESS.fullmatch(given)
    if not (address and 1 <= int(address["port"]) <= _LAST_PORT):
        raise UsageError(
            f"--cluster takes tls://HOST:PORT, tcp://HOST:PORT or local:N, not {given!r}.",
            "--cluster",
        )
    given = given.removesuffix("/")
    if insecure:
        return given
    if not address["scheme"]:
        return f"tls://{given}" if is_exposed(f"tcp://{given}") else given
    if is_exposed(given):
        raise UsageError(needs_tls(f"the cluster at {given}"), "--cluster")
    return given


def _require_dask(for_local_workers: bool) -> None:
    for package in ("distributed", "cryptography") if for_local_workers else ("distributed",):
        if find_spec(package) is None:
            raise StreamersError(
                '--cluster needs its extra. In the clone, run: pip install ".[cluster]"'
            )


def is_exposed(address: str) -> bool:
    """Whether `SCHEME://HOST:PORT` is beyond loopback, and has no TLS. It looks up no name."""
    from ipaddress import ip_address

    scheme, _, place = address.partition("://")
    host = place.rpartition(":")[0].strip("[]")
    if scheme == "tls" or host.lower() == "localhost":
        return False
    try:
        return not ip_address(host).is_loopback
    except ValueError:  # a name may stand for any machine
        return True


def needs_tls(what: str) -> str:
    """The message that refuses an exposed address."""
    return (
        f"{what} has no TLS, so anyone on the network could read your data and run code.\n"
        "Set up tls:// as docs/scale.md shows, or add --cluster-insecure if the network is "
        "yours alone."
    )
