from dataclasses import dataclass
from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer

from streamers.backends import models as store

from ..console import Console
from ..panels.status import megabytes
from ..signals import interrupt
from .flags import Talk, argument, command

HELP = """Fetch, show and free stored models.

\b
Examples:
  streamgen models pull small HuggingFaceTB/SmolLM2-360M-Instruct
  streamgen models list
  streamgen models remove small prompts
"""


def register(app: Typer) -> None:
    group = Typer(help=HELP, rich_markup_mode=None)
    group.command("pull")(command(pull))
    group.command("list")(list_stored)
    group.command("remove")(remove)
    app.add_typer(group, name="models")


@dataclass(frozen=True)
class Wanted:
    models: list[str] = argument("MODEL...", "Names as for -m.", ...)


def pull(wanted: Wanted, talk: Talk) -> None:
    """Download and convert models now, and write where each is."""
    with Console(quiet=talk.quiet, verbose=talk.verbose) as console:
        for model in wanted.models:
            console.write(f"{interrupt.wait_for(partial(store.pull, model, console))}\n")


def list_stored(
    names: Annotated[
        bool, Option("--names", help="Only the models' names.", show_envvar=False)
    ] = False,
) -> None:
    """Show what is stored: name, kind and size."""
    console = Console(panel=False)
    stored = store.stored()
    if names:
        models = sorted({each.name for each in stored if each.kind != "cache"})
        console.write("".join(f"{name}\n" for name in models))
        return
    width = max((len(each.name) for each in stored), default=0)
    for each in stored:
        name, kind, size = each.name, each.kind, megabytes(each.size)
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
    interrupt.wait_for(lambda: store.remove(*models))
