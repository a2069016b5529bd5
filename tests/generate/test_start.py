"""What a `generate` imports, which is most of its time when the model is resident."""

import subprocess
import sys

import pytest
from support.running import CHAT, run

LISTING_MODULES = """
import os, sys
from streamgen.__main__ import main
leave = os._exit
os._exit = lambda status: (print(*sys.modules, file=sys.stderr, flush=True), leave(status))
main()
"""
SLOW = {"numpy", "rich", "markdown_it", "prompt_toolkit", "jinja2", "tokenizers", "llama_cpp"}


@pytest.mark.usefixtures("gguf", "resident")
def test_a_resident_model_is_asked_with_at_most_70_modules():
    asking = ["generate", "-m", CHAT, "--temp", "0", "-n", "1", "--raw"]
    run(*asking, "Hi")
    program = [sys.executable, "-c", LISTING_MODULES, *asking]
    done = subprocess.run(program, input="1, 2, 3, 4", capture_output=True, text=True, check=True)
    modules = done.stderr.split()
    ours = [name for name in modules if name.startswith(("streamers", "streamgen"))]
    assert done.stdout == ",\n"
    assert "streamgen.generate.command" in ours and len(ours) <= 70, sorted(ours)
    assert not SLOW.intersection(modules)
