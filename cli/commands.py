"""Says where each command is. Only one that is asked for is imported."""

import importlib
from collections.abc import Iterable
from typing import Any

import typer

COMMANDS = {
    "generate": "streamgen.generate.command",
    "chat": "streamgen.chat.command",
    "transcribe": "streamgen.transcribe.command",
    "voices": "streamgen.transcribe.voices",
    "search": "streamgen.search.command",
    "decode-tokens": "streamgen.tokens.decode",
    "encode-tokens": "streamgen.tokens.encode",
    "serve": "streamgen.server.command",
    "history": "streamgen.chat.history",
    "models": "streamgen.models",
    "info": "streamgen.info",
}
"""The module of each command, whose `register` adds it to the app."""


def register_commands(app: typer.Typer, names: Iterable[str]) -> None:
    for name in names:
        importlib.import_module(COMMANDS[name]).register(app)


def load_command(name: str) -> Any:
    """Typer's form of one command, for looking up its options."""
    app = typer.Typer(add_completion=False)
    register_commands(app, [name])
    return typer.main.get_command(app)
