"""`streamgen models` fetches, lists, unloads and deletes models."""

from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

from typer import Typer

from streamers import StreamersError
from streamers.backends import models as store
from streamers.clocks import short_clock

from .hosting.local import ModelSpec
from .hosting.resident.control import Resident, residents, stop_all
from .options.declaring import add_command, argument, option_group, switch
from .options.shared import VerbosityOptions
from .signals import interrupt
from .terminal.console import Console
from .terminal.panel import megabytes

HELP = """Download, list, unload and delete models.

\b
Examples:
  streamgen models pull small HuggingFaceTB/SmolLM2-360M-Instruct
  streamgen models list
  streamgen models remove small prompts
"""


@option_group
class PullOptions(VerbosityOptions):
    """The models to fetch."""

    models: list[str] = argument(
        "MODEL...",
        "Hugging Face repos, folders, Whisper sizes, parakeet or auto, as for -m.",
        required=True,
    )


@option_group
class ListOptions:
    """How much to say of each model."""

    names: bool = switch("--names", help="Write only the stored models' names.")


@option_group
class StopOptions:
    """The model to unload."""

    name: str | None = argument("[MODEL]", "The model to unload. Without it, all are.")


@option_group
class RemoveOptions:
    """The models and caches to delete."""

    models: list[str] = argument(
        "MODEL...", "Names that `models list` shows. `prompts` is the prompt cache.", required=True
    )


@dataclass(frozen=True)
class _Row:
    """One line of the list. Only a loaded model has a status, and only another app's an app."""

    name: str
    kind: str
    size: str
    status: str = ""
    app: str = ""


def register(app: Typer) -> None:
    group = Typer(help=HELP, rich_markup_mode=None)
    add_command(group, "pull", pull)
    add_command(group, "list", list_models)
    add_command(group, "stop", stop)
    add_command(group, "remove", remove)
    app.add_typer(group, name="models")


def pull(options: PullOptions) -> None:
    """Download and convert models now, and write where each is."""
    with Console(quiet=options.quiet, verbose=options.verbose) as console:
        for model in options.models:
            path = interrupt.wait_for(partial(store.pull, model, console))
            console.write(f"{path}\n")


def list_models(options: ListOptions) -> None:
    """Show what is stored on disk, and what is loaded in memory."""
    console = Console(panel=False)
    stored = store.stored() + store.stored_by_other_apps()
    if options.names:
        # An int8 copy may be of a model that is not ours, and is no model by itself.
        names = sorted({each.name for each in stored if each.kind not in ("cache", "int8")})
        console.write("".join(f"{name}\n" for name in names))
        return
    rows = [_Row(each.name, each.kind, megabytes(each.size), app=each.app) for each in stored]
    for each in residents():
        rows.append(_Row(each.spec.name, "loaded", megabytes(each.memory), _status_of(each)))
    if console.on_terminal:
        _write_table(console, rows)
        return
    for row in rows:  # programs read this, so it has tabs and no header
        console.write("\t".join(astuple(row)).rstrip("\t") + "\n")


def stop(options: StopOptions) -> None:
    """Unload a model that is being kept in memory."""
    name = options.name
    path = Path(name or "").absolute()

    def is_named(spec: ModelSpec) -> bool:
        return name in (None, spec.name) or path in (Path(spec.path), Path(spec.path).parent)

    stopped = interrupt.wait_for(lambda: stop_all(is_named))
    if name and not stopped:
        raise StreamersError(f"{name!r} is not loaded. See: streamgen models list")


def remove(options: RemoveOptions) -> None:
    """Delete what streamgen stored. Your own model files are never touched."""

    def unload(folder: Path) -> None:
        stop_all(lambda spec: Path(spec.path).is_relative_to(folder))

    if "prompts" in options.models:  # a loaded model holds some too, and would store them later
        stop_all(lambda spec: spec.kind == "chat")
    interrupt.wait_for(lambda: store.remove(*options.models, before=unload))


def _write_table(console: Console, rows: list[_Row]) -> None:
    header = _Row("NAME", "KIND", "SIZE", "STATUS", "FROM" if any(r.app for r in rows) else "")
    width = max(len(row.name) for row in [header, *rows])
    status_width = max(len(row.status) for row in [header, *rows])
    for row in [header, *rows]:
        line = f"{row.name:<{width}}  {row.kind:<9}  {row.size:>7}  {row.status:<{status_width}}"
        console.write(f"{line}  {row.app}".rstrip(), "bold" if row is header else "")
        console.write("\n")


def _status_of(resident: Resident) -> str:
    activity = resident.activity()
    if activity is None:
        return "not answering"
    return "in use" if activity.busy else f"leaves in {short_clock(activity.seconds_left)}"
