import runpy
import subprocess

import pytest
from support.running import CHAT, ROOT, STREAMGEN, program
from support.terminal import Terminal

FOLDER = ROOT / "completions"
SETUP = {
    "bash": ("bash --norc", f"source {FOLDER}/streamgen.bash"),
    "zsh": ("zsh -f", f"fpath=({FOLDER} $fpath); autoload compinit; compinit -u -D"),
}
CASES = {
    "streamgen tr": "streamgen transcribe",
    "streamgen generate --each": "streamgen generate --each-line",
    "streamgen generate --device me": "streamgen generate --device metal",
    "streamgen transcribe -f sr": "streamgen transcribe -f srt",
    "streamgen transcribe ta": "streamgen transcribe talk.mp3",
    "streamgen decode-tokens -i ta": "streamgen decode-tokens -i talk.mp3",
    "streamgen models rem": "streamgen models remove",
    "streamgen models remove ti": "streamgen models remove tiny",
    "streamgen generate -m HuggingFaceTB/SmolLM2-13": f"streamgen generate -m {CHAT}",
    "streamgen chat -m SmolLM2-135": "streamgen chat -m SmolLM2-135M-Instruct",
    "streamgen generate --preset fr": "streamgen generate --preset french",
    "streamgen history sh": "streamgen history show",
}


@pytest.fixture
def folder(gguf, whisper_folder, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text("[presets.french]")
    monkeypatch.setenv("STREAMGEN_CONFIG", str(tmp_path / "config.toml"))
    (tmp_path / "talk.mp3").touch()
    return tmp_path


def test_the_scripts_are_not_stale():
    for name, text in runpy.run_path(ROOT / "scripts/completions.py")["scripts"]().items():
        assert (FOLDER / name).read_text() == text, "run: make completions"


@pytest.mark.parametrize("shell", SETUP)
def test_tab_in_the_shell(shell, folder):
    program(shell)
    command, setup = SETUP[shell]
    terminal = Terminal(f"exec {command}", columns=200, cwd=folder, env={"HISTFILE": ""})
    terminal.type(f"{setup}; echo ready$((1 + 1))\n")
    terminal.wait_for("ready2")
    for typed, completed in CASES.items():
        terminal.type(f"\x15{typed}\t")
        assert completed in terminal.wait_for(completed, 20).lines[-1]
    terminal.close()


def test_fish(folder):
    for typed, completed in CASES.items():
        script = f"set -p PATH (dirname {STREAMGEN}); source {FOLDER}/streamgen.fish"
        script += f"; complete -C '{typed}'"
        done = subprocess.run(
            [program("fish"), "-N", "-c", script], cwd=folder, capture_output=True, text=True
        )
        assert (done.stdout.split()[:1], done.stderr) == (completed.split()[-1:], "")
