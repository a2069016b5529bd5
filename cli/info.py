"""`streamgen info` shows what streamgen finds on this machine, and can test its devices."""

import json
import platform
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType

from typer import Typer

from streamers import StreamersError
from streamers.backends import memory, usable_cores
from streamers.backends.models import cache_dir
from streamers.errors import UsageError

from .commands import load_command
from .hosting.options import unused_gpu_advice
from .options.config_file import (
    COMMANDS_WITH_PRESETS,
    ConfigTable,
    config_path,
    keys_of,
    read_config,
)
from .options.declaring import add_command, option_group, switch
from .options.precedence import check_keys, value_in
from .signals import interrupt
from .terminal.console import Console
from .terminal.panel import megabytes

Facts = dict[str, Callable[[], object]]
"""Each row's label, and the function that finds its value, which may fail."""

_PACKAGES = (
    "streamgen-cli",
    "llama-cpp-python",
    "faster-whisper",
    "ctranslate2",
    "onnxruntime",
    "av",
    "tokenizers",
)
_LABEL_COLUMNS = 20
_VALUE_CHARACTERS = 60


@option_group
class InfoOptions:
    """How much to show."""

    check: bool = switch(
        "--check", help="Also run a tiny model on each device, and compare it with the CPU."
    )
    presets: bool = switch("--presets", help="Write only the names of your presets.")


def register(app: Typer) -> None:
    add_command(app, "info", info)


def info(options: InfoOptions) -> None:
    """Show versions, devices, microphones, threads, the cache folder and your settings."""
    if options.presets:
        Console(panel=False).write("".join(f"{name}\n" for name in read_config().presets))
        return
    with Console(panel=False) as console:
        facts = _facts() | {"settings": partial(_settings, console, hides_text=options.check)}
        if options.check:
            facts |= _checks(console)
        for label, find in facts.items():
            try:
                value = str(interrupt.wait_for(find))
            except (StreamersError, ImportError, OSError, RuntimeError) as error:
                value = f"unavailable: {error}"
                if label.endswith("check"):
                    console.error(f"the {label} could not run")
            indented = value.replace("\n", "\n" + " " * _LABEL_COLUMNS)
            console.write(f"{label:<{_LABEL_COLUMNS}}{indented}\n")


def _facts() -> Facts:
    from importlib.metadata import version

    facts: Facts = {package: partial(version, package) for package in _PACKAGES}
    return facts | {
        "python": lambda: f"{platform.python_version()} on {platform.platform()}",
        "generate devices": _generate_devices,
        "transcribe devices": lambda: ", ".join([*_engine("whisper").gpus(), "cpu"]),
        "microphones": lambda: "\n".join(_engine("whisper").microphones()) or "none",
        "threads": usable_cores,
        "memory": _memory,
        "cache folder": cache_dir,
        "settings file": _settings_file,
    }


def _settings_file() -> str:
    path = config_path()
    return str(path) if path.exists() else f"{path} (there is none)"


def _settings(console: Console, hides_text: bool) -> str:
    """What the file sets. All of it is checked here, where a command checks only its own part.

    `hides_text` is for output that goes into a bug report, since settings hold prompts and names.
    """
    try:
        config = read_config()
    except UsageError as error:
        console.error(str(error))
        return "unreadable"
    rows = []
    for table in [*config.defaults.values(), *config.presets.values()]:
        rows.append(f"[{table.heading}]")
        for name, value in table.values.items():
            is_private = hides_text and not isinstance(value, int | float)
            rows.append(f"{name} = {'(hidden)' if is_private else _shown(name, value)}")
        try:
            _check_table(table)
        except UsageError as error:
            console.error(str(error))
    return "\n".join(rows) or "none"


def _shown(name: str, value: object) -> str:
    if "api" in name.lower():  # the key, also where its name is mistyped
        return "(hidden)"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _VALUE_CHARACTERS else text[:_VALUE_CHARACTERS] + "..."


def _check_table(table: ConfigTable) -> None:
    """A preset's value is right if any of the commands with presets takes it."""
    commands = COMMANDS_WITH_PRESETS if table.is_preset else [table.heading]
    keys_by_command = [keys_of(load_command(name)) for name in commands]
    check_keys(table, {name: key for keys in keys_by_command for name, key in keys.items()})
    for name in table.values:
        *others, last = [keys[name] for keys in keys_by_command if name in keys]
        if not any(key.takes(table.values[name]) for key in others):
            value_in(table, last)


def _checks(console: Console) -> Facts:
    return {
        "llama.cpp build": lambda: _engine("llama").features(),
        "generate check": partial(_check, console, "llama"),
        "transcribe check": partial(_check, console, "whisper"),
        "parakeet check": partial(_check, console, "parakeet"),
    }


def _engine(name: str) -> ModuleType:
    """Imported only now, so that an engine which is broken spoils only its own rows."""
    return import_module(f"streamers.backends.{name}")


def _generate_devices() -> str:
    gpus = [f"{gpu.name} ({gpu.description})" for gpu in _engine("llama").gpus()]
    devices = ", ".join([*gpus, "cpu"])
    advice = unused_gpu_advice()
    return f"{devices}\nBut {advice}" if advice else devices


def _memory() -> str:
    total, free = memory()
    return f"{megabytes(total)}, {megabytes(free)} free"


def _check(console: Console, engine: str) -> str:
    trials = _engine(engine).self_check()
    if failed := [trial.device for trial in trials if not trial.passed]:
        console.error(f"{engine} fails on {', '.join(failed)}. Put this output in a bug report.")
    rows = []
    for trial in trials:
        verdict = "ok" if trial.passed else "FAILED"
        rows.append(f"{trial.device}: {verdict}, {trial.detail}")
    return "\n".join(rows)
