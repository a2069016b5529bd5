"""Flags come in groups: frozen records that check themselves. These are the shared ones."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal

import typer

from ..console import Console
from ..errors import UsageError


def flag(default: Any, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    """A field that is an option. Its variable's name is the command's and the field's."""
    option = typer.Option(default, *names, metavar=metavar, help=help, show_envvar=False, **more)
    return field(default=default, metadata={"parameter": option})


def switch(name: str, help: str, *names: str, default: bool | None = False, **more: Any) -> Any:
    return flag(default, None, help, *names, name, **more)


def argument(metavar: str, help: str, default: Any = None) -> Any:
    made = typer.Argument(default, metavar=metavar, help=help)
    return field(default=None, metadata={"parameter": made})


def typed() -> Any:
    """A field that gets the names of the flags that were given on the command line."""
    return field(default=frozenset(), metadata={"parameter": None})


def command(function: Callable[..., None]) -> Callable[..., None]:
    """A function of groups, as the function of single flags that Typer wants."""
    groups = list(inspect.get_annotations(function).values())[:-1]

    def flat(context: typer.Context, **values: Any) -> None:
        sources = {name: context.get_parameter_source(name) for name in values}
        given = frozenset(name for name, by in sources.items() if by and by.name == "COMMANDLINE")
        function(
            *(kind(**{f.name: values.get(f.name, given) for f in fields(kind)}) for kind in groups)
        )

    make = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = [make("context", annotation=typer.Context)] + [
        make(each.name, default=each.metadata["parameter"], annotation=each.type)
        for group in groups
        for each in fields(group)
        if each.metadata["parameter"]
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__doc__, flat.__annotations__ = function.__doc__, {}
    return flat


def refuse_together(name: str, given: object, **others: object) -> None:
    """Raise if the flag `name` is given with any of the flags that the keywords name."""
    for other, value in others.items():
        if given and value:
            raise UsageError(f"{name} can't be used with --{other.replace('_', '-')}. Drop one.")


@dataclass(frozen=True)
class Hardware:
    device: Literal["auto", "cpu", "cuda", "metal"] = flag("auto", None, "Where the model runs.")
    threads: int | None = flag(
        None, "N", "CPU threads.", "-t", "--threads", min=1, max=512, show_default="all usable"
    )


@dataclass(frozen=True)
class Writing:
    format: Literal["text", "jsonl"] = flag(
        "text", None, "Plain text, or JSON Lines events.", "-f", "--format"
    )
    chunk: str = flag("word", "token|word|line|N", "When to write. N is a number of tokens.")
    special: bool = switch("--special/--no-special", "Write special tokens too.")

    @property
    def options(self) -> dict[str, Any]:
        """As a request takes them."""
        chunk = self.chunk
        if chunk.isdecimal() and len(chunk) < 10 and int(chunk) > 0:
            return {"chunk": int(chunk), "special": self.special}
        if chunk not in ("token", "word", "line"):
            raise UsageError(f"--chunk takes token, word, line or a number from 1, not {chunk!r}.")
        return {"chunk": chunk, "special": self.special}


@dataclass(frozen=True)
class Talk:
    quiet: bool = switch("--quiet", "No panel, notes or warnings.", "-q")
    verbose: bool = switch("--verbose", "Show engine logs and tracebacks.", "-v")


@dataclass(frozen=True)
class Display(Talk):
    panel: bool | None = switch(
        "--panel/--no-panel", "Draw the live panel.", default=None, show_default="on a terminal"
    )
    stats: bool = switch("--stats", "Write counts and speed to stderr at the end.")
    offline: bool = switch("--offline", "Fail rather than download.")

    def console(self, smaller: tuple[str, ...] = (), to_stdout: bool = True) -> Console:
        return Console(self.panel, self.stats, self.quiet, self.verbose, smaller, to_stdout)
