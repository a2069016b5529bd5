import platform
from collections.abc import Callable
from functools import partial

from typer import Typer

from streamers import StreamersError
from streamers.backends import usable_cores
from streamers.backends.models import cache_dir

from ..console import Console

_PACKAGES = "streamgen-cli llama-cpp-python faster-whisper ctranslate2 av tokenizers"


def register(app: Typer) -> None:
    app.command("info")(info)


def info() -> None:
    """Show versions, devices, microphones, threads and the cache folder."""
    from importlib.metadata import version

    console = Console(panel=False)

    def row(label: str, find: Callable[[], object]) -> None:
        try:
            value = str(find())
        except (StreamersError, ImportError, OSError, RuntimeError) as error:
            value = f"unavailable: {error}"
        console.write(f"{label:<19} " + value.replace("\n", "\n" + " " * 20) + "\n")

    for package in _PACKAGES.split():
        row(package, partial(version, package))
    row("python", lambda: f"{platform.python_version()} on {platform.platform()}")
    row("generate devices", _llama_devices)
    row("transcribe devices", _whisper_devices)
    row("microphones", _microphones)
    row("threads", usable_cores)
    row("cache folder", cache_dir)


def _llama_devices() -> str:
    from streamers.backends.llama import gpus

    return ", ".join([*(f"{name} ({about})" for name, about in gpus()), "cpu"])


def _whisper_devices() -> str:
    from streamers.backends.whisper import gpus

    return ", ".join([*gpus(), "cpu"])


def _microphones() -> str:
    from streamers.backends.whisper import microphones

    return "\n".join(microphones()) or "none"
