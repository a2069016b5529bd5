import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType

from typer import Typer

from streamers import StreamersError
from streamers.backends import memory, usable_cores
from streamers.backends.models import cache_dir

from ..console import Console
from ..panels.status import megabytes
from ..signals import interrupt
from .flags import command, switch

_PACKAGES = "streamgen-cli llama-cpp-python faster-whisper ctranslate2 av tokenizers"


@dataclass(frozen=True)
class Checking:
    check: bool = switch("--check", "Run each engine on each device, and compare with the CPU.")


def register(app: Typer) -> None:
    app.command("info")(command(info))


def info(checking: Checking) -> None:
    """Show versions, devices, microphones, threads and the cache folder."""
    with Console(panel=False) as console:
        for label, find in _facts(console, checking.check).items():
            try:
                value = str(interrupt.wait_for(find))
            except (StreamersError, ImportError, OSError, RuntimeError) as error:
                value = f"unavailable: {error}"
                if label.endswith("check"):
                    console.error(f"the {label} could not run")
            console.write(f"{label:<19} " + value.replace("\n", "\n" + " " * 20) + "\n")


def _facts(console: Console, check: bool) -> dict[str, Callable[[], object]]:
    from importlib.metadata import version

    facts: dict[str, Callable[[], object]] = {
        **{package: partial(version, package) for package in _PACKAGES.split()},
        "python": lambda: f"{platform.python_version()} on {platform.platform()}",
        "generate devices": lambda: ", ".join(
            [*(f"{gpu.name} ({gpu.description})" for gpu in _engine("llama").gpus()), "cpu"]
        ),
        "transcribe devices": lambda: ", ".join([*_engine("whisper").gpus(), "cpu"]),
        "microphones": lambda: "\n".join(_engine("whisper").microphones()) or "none",
        "threads": usable_cores,
        "memory": lambda: "{}, {} free".format(*map(megabytes, memory())),
        "cache folder": cache_dir,
    }
    checks: dict[str, Callable[[], object]] = {
        "llama.cpp build": lambda: _engine("llama").features(),
        "generate check": partial(_check, console, "llama"),
        "transcribe check": partial(_check, console, "whisper"),
    }
    return facts | checks if check else facts


def _engine(name: str) -> ModuleType:
    return import_module(f"streamers.backends.{name}")


def _check(console: Console, engine: str) -> str:
    trials = _engine(engine).self_check()
    if failed := [trial.device for trial in trials if not trial.passed]:
        console.error(f"{engine} fails on {', '.join(failed)}. Put this output in a bug report.")
    return "\n".join(f"{t.device}: {'ok' if t.passed else 'FAILED'}, {t.detail}" for t in trials)
