import ast
import graphlib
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


def only_passes_names_on(path):
    """Such a package imports a module when one of its names is used, and not before."""
    return path.name == "__init__.py" and "names_from(" in path.read_text()


def own_imports():
    """(module, the module that it imports from, the name), also inside functions."""
    for path, node in [*nodes("cli"), *nodes("streamers")]:
        if isinstance(node, ast.ImportFrom) and not only_passes_names_on(path):
            name = module_name(path)
            source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            if source.startswith("stream"):
                yield from ((name, source, alias.name) for alias in node.names)


MODULES = {module_name(path) for top in ("cli", "streamers") for path in (ROOT / top).rglob("*.py")}
EDGES = {
    (name, f"{source}.{item}" if f"{source}.{item}" in MODULES else source)
    for name, source, item in own_imports()
}
LAYERS = {
    "streamgen": "errors signals commands terminal output_files options hosting"
    " records search generate chat transcribe tokens server models info app",
    "streamers.backends": "hardware trial call models speech whisper parakeet auto"
    " speech_loader transcriber",
    "streamers.backends.llama": "native templates answer pool scheduler engine generator",
    "streamers.backends.speech": "audio words recognizer speakers writer batches journal recordings"
    " live transcription",
    "streamers.backends.whisper": "devices engine graph_search graphs ctranslate model languages"
    " search recognizer trials",
}
FEATURES = {
    "search", "generate", "chat", "records", "transcribe", "tokens", "server", "models", "info",
}  # fmt: skip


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


def test_features_keep_to_themselves():
    folders = {(a.split(".")[1], b.split(".")[1]) for a, b in EDGES if b.startswith("streamgen.")}
    between = {(one, other) for one, other in folders if other in FEATURES and one != other}
    assert between == {("chat", "generate"), ("chat", "search"), ("generate", "records")}


def test_one_folder_knows_llama_cpps_api():
    users = {path.parent.name for path, node in nodes("streamers") if is_llama_call(node)}
    assert users == {"native"}


def is_llama_call(node):
    return isinstance(node, ast.Attribute) and node.attr.startswith(("llama_", "ggml_"))


def test_few_files_know_ctranslate2():
    users = {path.name for path, names in imports("streamers") if "ctranslate2" in names}
    assert users == {"ctranslate.py", "devices.py", "whisper.py", "trials.py"}


def test_the_core_loads_only_the_standard_library():
    loaded = imported_by("-c", "import streamers") - imported_by("-c", "pass")
    assert tops(loaded) - set(sys.stdlib_module_names) - {"org"} == {"streamers"}
    assert "streamers.backends" not in loaded


def test_the_two_backends_can_be_imported_without_their_engines():
    code = "from streamers import Generator, Transcriber; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "streamers.backends.transcriber" in loaded
    assert not tops(loaded) & {*ENGINES, "numpy"}
    assert "streamers.backends.llama.native" not in loaded  # which hides its llama_cpp


def test_the_library_never_prints_exits_or_knows_the_terminal():
    for path, node in nodes("streamers"):
        if path.name == "text_streamer.py":  # whose default is to write to stdout
            continue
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


def test_only_the_terminal_and_a_features_own_display_use_rich():
    users = {path.parent.name for path, names in imports("cli") if "rich" in names}
    assert users == {"terminal", "tokens"}  # the second draws the table of --inspect


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["generate", "-h"],
        ["transcribe", "-h"],
        ["models", "list", "--names"],
        ["search", "architecture", __file__],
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
    code = "import streamers.backends.llama.native, llama_cpp; llama_cpp.llama_cpp.llama_decode"
    assert "llama_cpp.llama" in imported_by("-c", code)
