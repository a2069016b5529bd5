from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from streamers import StreamersError
from streamers.backends.models import store
from streamers.backends.models.names import DEFAULT_QUANT, WHISPER_REPOS

from ..panels.console import Console
from ..panels.status import megabytes
from . import options
from .options import Option

PROMPTS, UNFINISHED = "prompts", "unfinished"
_SHORT_NAMES = {repo: name for name, repo in reversed(WHISPER_REPOS.items())}
HELP = """Fetch, show and free stored models.

\b
Examples:
  streamgen models pull small HuggingFaceTB/SmolLM2-360M-Instruct
  streamgen models list
  streamgen models remove small prompts
"""


def register(app: Typer) -> None:
    group = Typer(help=HELP, rich_markup_mode=None)
    group.command("pull")(pull)
    group.command("list")(list_stored)
    group.command("remove")(remove)
    app.add_typer(group, name="models")


def pull(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Names as for -m.")],
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Download and convert models now, and write where each is."""
    from streamers.backends.models import locate

    with Console(quiet=quiet, verbose=verbose) as console:
        for model in models:
            console.write(f"{locate.pull(model, console)}\n")


def list_stored(
    names: Annotated[bool, Option("--names", help="Only the models' names.")] = False,
) -> None:
    """Show what is stored: name, kind and size."""
    console = Console(panel=False)
    stored = [(_name(entry), str(entry.kind), [entry.folder]) for entry in store.entries()]
    if names:
        console.write("".join(f"{name}\n" for name in sorted({name for name, _, _ in stored})))
        return
    stored += [(name, "cache", folders) for name, folders in _others().items() if folders]
    width = max((len(name) for name, _, _ in stored), default=0)
    for name, kind, folders in stored:
        size = megabytes(sum(map(store.size_of, folders)))
        aligned = f"{name:<{width}}  {kind:<9}  {size:>7}\n"
        console.write(aligned if console.on_terminal else f"{name}\t{kind}\t{size}\n")


def remove(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...", help="Names that `list` shows. `prompts` is the prompt cache."
        ),
    ],
) -> None:
    """Delete what streamgen stored. Your own model files are never touched."""
    for folder in [folder for model in models for folder in _folders(model)]:
        store.remove(folder)


def _name(entry: store.Entry) -> str:
    return _SHORT_NAMES.get(entry.name, entry.name)


def _others() -> dict[str, list[Path]]:
    return {PROMPTS: sorted(store.prompts_dir().glob("v[0-9]")), UNFINISHED: store.unfinished()}


def _folders(model: str) -> list[Path]:
    if model in (PROMPTS, UNFINISHED):
        return _others()[model]
    names = {WHISPER_REPOS.get(model, model), str(Path(model).absolute())}
    found = [
        entry.folder
        for entry in store.entries()
        if names
        & {entry.name, f"{entry.name}:{entry.quant}", entry.name.removesuffix(f":{DEFAULT_QUANT}")}
    ]
    if not found:
        raise StreamersError(f"nothing is stored as {model!r}. See: streamgen models list")
    return found
