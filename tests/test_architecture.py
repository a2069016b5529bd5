import ast
import subprocess
import sys

import pytest
from support.running import CHAT, ROOT, STREAMGEN

ENGINES = {"llama_cpp", "ctranslate2", "faster_whisper", "av", "onnxruntime", "huggingface_hub"}


def imported_by(*command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def tops(modules):
    return {name.partition(".")[0] for name in modules}


def nodes(folder):
    for path in (ROOT / folder).rglob("*.py"):
        yield from ((path, node) for node in ast.walk(ast.parse(path.read_text())))


def imports(folder):
    for path, node in nodes(folder):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield path, {part for name in names for part in name.split(".")}


def test_the_core_loads_only_the_standard_library():
    loaded = imported_by("-c", "import streamers") - imported_by("-c", "pass")
    assert tops(loaded) - set(sys.stdlib_module_names) - {"org"} == {"streamers"}
    assert "streamers.backends" not in loaded


def test_backends_never_print_exit_or_know_the_terminal():
    for path, node in nodes("streamers/backends"):
        assert getattr(node, "id", getattr(node, "attr", "")) not in {
            "print",
            "exit",
            "stderr",
            "stdout",
        }, path
    assert not [
        path for path, names in imports("streamers") if names & {"typer", "rich", "streamgen"}
    ]


@pytest.mark.parametrize(("one", "other"), [("llama", "whisper"), ("whisper", "llama")])
def test_the_engines_do_not_import_each_other(one, other):
    assert not [path for path, names in imports(f"streamers/backends/{one}") if other in names]
    assert f"streamers.backends.{other}" not in imported_by(
        "-c", f"import streamers.backends.{one}"
    )


def test_only_panels_use_rich():
    assert {path.parent.name for path, names in imports("cli") if "rich" in names} == {"panels"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["generate", "-h"],
        ["transcribe", "-h"],
        ["models", "list", "--names"],
        ["decode-tokens", "-m", CHAT, "5"],
    ],
)
def test_light_commands_load_no_engine(gguf, arguments):
    loaded = imported_by(STREAMGEN, *arguments)
    assert "typer" in loaded
    assert not tops(loaded) & {*ENGINES, "numpy"}


def test_everything_imports_without_unix_modules():
    code = """
import importlib, os, pkgutil, signal, sys
import av, ctranslate2, filelock, gguf, huggingface_hub.errors, llguidance, rich.console, typer
sys.modules.update(fcntl=None, termios=None, resource=None, pty=None)
for name in ("sched_getaffinity", "tcgetpgrp", "SIGTSTP", "SIGPIPE"):
    vars(os).pop(name, None), vars(signal).pop(name, None)
for package in ("streamgen", "streamers"):
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if not found.name.endswith("__main__"):
            importlib.import_module(found.name)
"""
    assert "streamgen.panels.styles" in imported_by("-c", code)


def test_the_whole_llama_cpp_package_can_still_be_imported():
    code = "import streamers.backends.llama, llama_cpp; llama_cpp.llama_cpp.llama_decode"
    assert "llama_cpp.llama" in imported_by("-c", code)
