import ast
import graphlib
import importlib
import subprocess
import sys
from importlib.util import resolve_name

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


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts).replace("cli", "streamgen", 1 if parts[0] == "cli" else 0)


def own_imports():
    """(module, the module that it imports from, the name), also inside functions."""
    for path, node in [*nodes("cli"), *nodes("streamers")]:
        if isinstance(node, ast.ImportFrom):
            name = module_name(path)
            source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            if source.startswith("stream"):
                yield from ((name, source, alias.name) for alias in node.names)


MODULES = {module_name(path) for top in ("cli", "streamers") for path in (ROOT / top).rglob("*.py")}
EDGES = {
    (name, f"{source}.{item}" if f"{source}.{item}" in MODULES else source)
    for name, source, item in own_imports()
}
# This package passes on the public names that it had when Whisper was the only recognizer.
EDGES.remove(("streamers.backends.whisper.__init__", "streamers.backends.transcriber"))
LAYERS = {
    "streamgen": "errors windows signals events backends loading inputs outputs jobs panels console"
    " resident cluster server options batch chat commands app",
    "streamers.backends": "hardware trial event_stream call libllama models llama"
    " speech whisper parakeet transcriber",
    "streamers.backends.speech": "audio words word_timing recognizer speakers writer recordings"
    " live transcription",
    "streamers.backends.whisper": "devices features shape model encoding languages search live"
    " recognizer trials",
}


def test_no_imports_run_in_a_circle():
    graph = {name: {b for a, b in EDGES if a == name} for name in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES


@pytest.mark.parametrize("package", LAYERS)
def test_a_layer_imports_only_those_before_it(package):
    order, depth = LAYERS[package].split(), package.count(".") + 1
    ranks = [
        (
            [
                order.index(part)
                for each in edge
                for part in each.split(".")[depth : depth + 1]
                if part in order
            ],
            edge,
        )
        for edge in EDGES
        if all(each.startswith(package + ".") for each in edge)
    ]
    assert len(ranks) > 10
    assert [edge for rank, edge in ranks if len(rank) == 2 and rank[0] < rank[1]] == []


def test_jobs_know_no_output_and_outputs_no_job():
    for one, others in {"jobs": ("outputs", "panels"), "panels": ("jobs",)}.items():
        prefixes = tuple(f"streamgen.{other}" for other in others)
        assert not [
            e for e in EDGES if e[0].startswith(f"streamgen.{one}") and e[1].startswith(prefixes)
        ]


def test_the_command_uses_only_the_librarys_public_names():
    manual = (ROOT / "docs/library.md").read_text()
    for name, source, item in own_imports():
        if name.startswith("streamgen") and source.startswith("streamers"):
            module = importlib.import_module(source)
            public = item in getattr(module, "__all__", [])
            assert f"{source}.{item}" == "streamers.backends.models" or public, (name, item)
            assert item in manual, item


@pytest.mark.parametrize(
    ("library", "files"),
    [
        ("bindings", {"native.py"}),
        ("ctranslate2", {"ctranslate.py", "devices.py", "whisper.py", "trials.py"}),
    ],
)
def test_few_files_know_an_engines_api(library, files):
    assert {path.name for path, names in imports("streamers") if library in names} == files


def test_the_core_loads_only_the_standard_library():
    loaded = imported_by("-c", "import streamers") - imported_by("-c", "pass")
    assert tops(loaded) - set(sys.stdlib_module_names) - {"org"} == {"streamers"}
    assert "streamers.backends" not in loaded


def test_the_two_backends_can_be_imported_without_their_engines():
    code = "from streamers import Generator, Transcriber; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "streamers.backends.transcriber" in loaded
    assert not tops(loaded) & {*ENGINES, "numpy"}
    assert "streamers.backends.llama.native.api" not in loaded  # which hides its llama_cpp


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
import av, ctranslate2, distributed, filelock, gguf, huggingface_hub.errors, llguidance
import rich.console, typer
sys.modules.update(fcntl=None, termios=None, resource=None, pty=None)
for name in ("sched_getaffinity", "tcgetpgrp", "SIGTSTP", "SIGPIPE"):
    vars(os).pop(name, None), vars(signal).pop(name, None)
for package in ("streamgen", "streamers"):
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if not found.name.endswith("__main__"):
            importlib.import_module(found.name)
"""
    assert "streamgen.terminal.rows" in imported_by("-c", code)


def test_the_whole_llama_cpp_package_can_still_be_imported():
    code = "import streamers.backends.libllama.native, llama_cpp; llama_cpp.llama_cpp.llama_decode"
    assert "llama_cpp.llama" in imported_by("-c", code)
