"""Prints a release's public names, flags and routes, for the compatibility test to hold us to.

Run it on the release: python scripts/surface.py > tests/data/release-N/surface.json
"""

import importlib
import inspect
import json
import re
from pathlib import Path

import typer

import streamers
from streamgen.app import build_app
from streamgen.server.openai.routes import application

ROOT = Path(streamers.__file__).parent.parent
DOCUMENTED = set(re.findall(r"\w+", (ROOT / "docs/library.md").read_text()))
PACKAGES = ("", ".events", ".subtitles", ".formats", ".backends")
BACKENDS = (".backends.models", ".backends.llama", ".backends.whisper")


def parameters(thing):
    """Each one's name, whether it can go by position, and its default if it has one."""
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):  # a constant, a property or a plain exception
        return None
    listed = []
    for each in found:
        if each.name == "self" or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        row = [each.name, "keyword" if each.kind is each.KEYWORD_ONLY else "positional"]
        if each.default is not each.empty and "0x" not in repr(each.default):
            row.append(repr(each.default))
        listed.append(row)
    return listed


def public_names(module):
    if hasattr(module, "__all__"):
        return module.__all__
    return [name for name, each in vars(module).items() if is_ours(each) and name in DOCUMENTED]


def is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("streamers")


def names():
    found = {}
    for suffix in PACKAGES + BACKENDS:
        if not importlib.util.find_spec("streamers" + suffix):
            continue
        module = importlib.import_module("streamers" + suffix)
        for name in public_names(module):
            thing = getattr(module, name)
            found[f"{module.__name__}:{name}"] = parameters(thing)
            members = vars(thing) if is_ours(thing) else {}
            for member, value in members.items():
                is_code = inspect.isroutine(value) or isinstance(value, property)
                if is_code and member in DOCUMENTED and not member.startswith("_"):
                    found[f"{module.__name__}:{name}.{member}"] = parameters(getattr(thing, member))
    return found


def flags(command, path=()):
    found = {}
    for each in command.params:
        if each.param_type_name == "option":
            spellings = sorted([*each.opts, *each.secondary_opts])
            choices = list(getattr(each.type, "choices", ()))
            found[" ".join([*path, each.name])] = [spellings, each.default, choices]
    for name, child in getattr(command, "commands", {}).items():
        found |= flags(child, (*path, name))
    return found


def one_a_line(table):
    rows = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
    return "{\n" + ",\n".join(rows) + "\n}"


routes = json.dumps([route.path for route in application([], []).routes])
all_flags = one_a_line(flags(typer.main.get_command(build_app())))
print(f'{{"names": {one_a_line(names())}, "flags": {all_flags}, "routes": {routes}}}')
