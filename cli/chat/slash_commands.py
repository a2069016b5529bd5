"""Runs, completes and lists `chat`'s /commands, from the table at the end of this file."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from streamers import StreamersError
from streamers.backends import models

from ..options.config_file import Key, nearest, no_such_key
from .session import Session

_KEYS = (
    "Tab completes, Ctrl-C stops an answer, Ctrl-D leaves,\n"
    "Alt-Enter starts a new line, and // gives a leading /."
)
_ALIASES = {"/quit": "/exit", "/bye": "/exit"}
_SETTING = re.compile(r"(?:--)?(?P<name>[^\s=]*)\s*=?\s*(?P<value>.*)", re.DOTALL)
_SWITCH_WORDS = {"": True, "on": True, "true": True, "off": False, "false": False}
_BACKSLASH_ESCAPES = os.sep != "\\"
_MAX_DRAGGED_CHARACTERS = 100_000
_DRAGGED_START = re.compile(r"""['"]?(/(?!/)|~/|file://|[A-Za-z]:\\)""")


class Leave(Exception):
    """The user has ended the chat."""


@dataclass(frozen=True)
class SlashCommand:
    """One row of the table."""

    takes: str
    help: str
    act: Callable[[Session, str], str | None]
    """It takes the rest of the line, and may give a reply to show."""
    complete: Callable[[Session, str], Iterable[str]] = lambda session, typed: ()
    """It takes the rest of the line so far, and gives what that may become."""


def run_command(session: Session, name: str, argument: str) -> str | None:
    command = COMMANDS.get(_ALIASES.get(name, name))
    if command is None:
        raise StreamersError(f"there is no {name}. The nearest is {nearest(name, COMMANDS)}.")
    return command.act(session, argument)


def completions(session: Session, line: str) -> list[str]:
    """The lines that Tab can make of `line`."""
    name, space, typed = line.partition(" ")
    if not space:
        return [each for each in COMMANDS if line and each.startswith(line)]
    if name not in COMMANDS:
        return []
    return [f"{name} {each}" for each in COMMANDS[name].complete(session, typed)]


def _help(session: Session, _: str) -> str:
    rows = [f"{f'{name} {each.takes}':<19}{each.help}" for name, each in COMMANDS.items()]
    return "\n".join([*rows, _KEYS])


def _exit(session: Session, _: str) -> None:
    raise Leave


def _clear(session: Session, _: str) -> str:
    path = session.conversation.path
    is_listed = session.conversation.history_file is not None
    session.conversation.clear()
    session.files = []
    if path:
        return f"Cleared. {path} stays as it is, and is no longer added to."
    if is_listed:
        return "Cleared. It stays in the history. To delete it there, see: streamgen history"
    return "Cleared."


def _retry(session: Session, _: str) -> None:
    conversation = session.conversation
    if conversation.unanswered:  # it was never kept, so there is nothing to replace
        session.ask_again(conversation.unanswered, replacing=False)
    elif said := [message for message in conversation.messages if message.role == "user"]:
        session.ask_again(said[-1], replacing=True)
    else:
        raise StreamersError("there is no message to answer again.")


def _system(session: Session, text: str) -> str:
    if text:
        session.conversation.set_system(text)
    prompts = session.conversation.said_by("system")
    return f"The system prompt is: {prompts[0]}" if prompts else "There is no system prompt."


def _file(session: Session, text: str) -> str:
    if not text:
        raise StreamersError("/file needs a path.")
    paths = typed_paths(text)
    session.attach(paths)
    use = "is searched for each message" if session.searches else "goes ahead of your next message"
    return "\n".join(f"{path} {use}." for path in paths)


def _save(session: Session, text: str) -> str:
    if not text:
        raise StreamersError("/save needs a path.")
    path = typed_path(text)
    session.conversation.save_to(path)
    return f"Saved to {path}, which later exchanges are added to."


def _model(session: Session, name: str) -> str:
    if name:
        path = typed_path(name)
        is_quoted = any(mark in name for mark in "'\"\\") or name.startswith("file:")
        session.set_option("model", str(path) if is_quoted else name)
    return f"The model is {session.conversation.model}."


def _set(session: Session, text: str) -> str:
    if not text:
        return _changed_options(session)
    found = _SETTING.fullmatch(text)
    assert found
    if found["name"] == "system":
        return _system(session, found["value"])
    key, value = _key(session, found["name"]), found["value"]
    if key.is_switch:
        session.set_option(key.field, key.value_of(_SWITCH_WORDS.get(value.lower(), value)))
    elif value:
        session.set_option(key.field, key.value_of(_unquoted(value)))
    return _describe(session, key)


def _unset(session: Session, name: str) -> str:
    key = _key(session, name.removeprefix("--"))
    session.set_option(key.field, key.parameter.default)
    return _describe(session, key)


def _key(session: Session, name: str) -> Key:
    if not name:
        raise StreamersError("name an option, such as temp. Tab lists them.")
    for key in session.keys.values():
        if name in key.parameter.opts:  # errors give advice by the short flags, such as -c
            return key
    if name not in session.keys:
        raise no_such_key(name, session.keys, "that can be changed here")
    return session.keys[name]


def _changed_options(session: Session) -> str:
    changed: dict[str, Key] = {}  # by field, since an option may have several names
    for key in session.keys.values():
        if session.option(key.field) != key.parameter.default:
            changed.setdefault(key.field, key)
    rows = [_describe(session, key) for key in changed.values()]
    return "\n".join([*rows, "Any other option has its default. To change one: /set temp 0.2"])


def _describe(session: Session, key: Key) -> str:
    value = session.option(key.field)
    if value is None:
        return f"{key.name} has its default."
    if key.is_switch:
        value = "off" if value == key.negates else "on"
    elif isinstance(value, list):
        value = ", ".join(map(repr, value))
    return f"{key.name} is {value}."


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _option_names(session: Session, typed: str) -> list[str]:
    return sorted(name for name in session.keys if name.startswith(typed))


def _model_names(session: Session, typed: str) -> list[str]:
    """Stored models, whole or without their owner, and otherwise files."""
    stored = {each.name for each in models.stored() if each.kind == "chat"}
    stored |= {each.name for each in models.stored_by_other_apps() if each.kind == "chat"}
    if typed:
        stored |= {name.rpartition("/")[2] for name in stored}
    names = sorted(name for name in stored if name.startswith(typed))
    return names or _path_completions(session, typed)


def typed_path(text: str) -> Path:
    """One path, which need not exist. It may have bare spaces, since no shell has read it.

    A terminal spells a file that is dragged onto it with backslashes, in quotes or as a file: URL.
    """
    words = _words(text)
    if len(words) == 1 and not _exists(text):
        return Path(_expanded(words[0]))
    return Path(_expanded(text))


def typed_paths(text: str) -> list[Path]:
    """One path, or several with spaces between them."""
    words = _words(text)
    if not _exists(text) and any(map(_exists, words)):
        return [Path(_expanded(word)) for word in words]
    return [typed_path(text)]


def is_only_dragged_files(line: str) -> bool:
    """Whether a line is nothing but the whole paths of files or folders that exist."""
    if len(line) > _MAX_DRAGGED_CHARACTERS or not _DRAGGED_START.match(line):
        return False
    paths = typed_paths(line)
    return all(path.is_absolute() and path.name and _exists(str(path)) for path in paths)


def _path_completions(session: Session, typed: str) -> list[str]:
    """The paths that begin with `typed`, quoted as that is. A folder's ends in a slash."""
    quote = typed[0] if typed.startswith(("'", '"')) else ""
    is_escaped = _BACKSLASH_ESCAPES and "\\" in typed and not quote
    plain = re.sub(r"\\(.)", r"\1", typed) if is_escaped else typed.removeprefix(quote)
    folder, start = os.path.split(plain)
    parent = Path(_expanded(folder))
    try:
        names = sorted(each.name for each in parent.iterdir() if each.name.startswith(start))
    except (OSError, ValueError):
        return []
    found = []
    for name in names:
        if name.startswith(".") and not start:
            continue
        rest = name.removeprefix(start)
        if is_escaped:
            rest = re.sub(r"""([\s'"\\])""", r"\\\1", rest)
        is_folder = os.path.isdir(parent / name)  # noqa: PTH112
        found.append(typed + rest + (os.sep if is_folder else quote))
    return found


def _words(text: str) -> list[str]:
    """The text as a shell would split it, or whole if it has a lone quote, as in Ann's.txt."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if not _BACKSLASH_ESCAPES:
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError:
        return [text]


def _expanded(name: str) -> str:
    if name.startswith(("file:///", "file://localhost/")):
        from urllib.request import url2pathname

        return url2pathname(urlsplit(name).path)
    return os.path.expanduser(name)  # noqa: PTH111  Path's own methods raise on odd names


def _exists(name: str) -> bool:
    return os.path.lexists(_expanded(name))


COMMANDS = {
    "/clear": SlashCommand("", "Start a new conversation, with the same system prompt.", _clear),
    "/retry": SlashCommand("", "Answer the last message again.", _retry),
    "/system": SlashCommand("TEXT", "Set the system prompt. Alone, show it.", _system),
    "/model": SlashCommand(
        "NAME", "Go on with another model. Alone, show it.", _model, _model_names
    ),
    "/set": SlashCommand(
        "OPTION VALUE",
        "Change an option, as in /set temp 0.2. Alone, show them.",
        _set,
        _option_names,
    ),
    "/unset": SlashCommand("OPTION", "Give an option its built-in default.", _unset, _option_names),
    "/file": SlashCommand(
        "PATH",
        "Put a file or picture ahead of your next message, or search it.",
        _file,
        _path_completions,
    ),
    "/save": SlashCommand(
        "PATH", "Write the conversation to a new file, and keep adding.", _save, _path_completions
    ),
    "/help": SlashCommand("", "Show this.", _help),
    "/exit": SlashCommand("", "Leave.", _exit),
}
