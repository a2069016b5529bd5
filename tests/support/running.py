"""The command as a real subprocess."""

import json
import os
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
STREAMGEN = str(Path(sys.executable).with_name("streamgen"))
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
HARBOUR = ROOT / "examples/harbour.ogg"
GARDEN = ROOT / "tests/data/garden.ogg"
MARKET = ROOT / "tests/data/market.ogg"  # in another voice
GERMAN = ROOT / "tests/data/german.ogg"
THANKS = ROOT / "tests/data/thanks.ogg"


def run(*arguments, stdin=None, env=None, status=0, **options):
    """Run to the end, and check the exit status. `out` and `err` are the streams as text."""
    source = {"stdin": subprocess.DEVNULL}
    if stdin is not None:
        source = {"input": stdin.encode() if isinstance(stdin, str) else stdin}
    done = subprocess.run(
        [STREAMGEN, *map(str, arguments)],
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=600,
        **source,
        **options,
    )
    done.out, done.err = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.err
    return done


def refusal(*arguments, status=1, **options):
    """The message of a run that fails, which must be short and no traceback."""
    message = run(*arguments, status=status, **options).err
    assert message.startswith("streamgen: error: ")
    assert len(message.splitlines()) <= 2, message
    assert "traceback" not in message.lower()
    return message


class Process(subprocess.Popen):
    def __exit__(self, *exception):
        self.kill()  # so that a failed test does not wait for it
        super().__exit__(*exception)


def start(*arguments, env=None, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [STREAMGEN, *map(str, arguments)]
    return Process(command, bufsize=0, env=os.environ | (env or {}), **pipes | options)


def read_until(pipe, wanted, seconds=90):
    """What `pipe` gives until `wanted` has come, while its writer is still running."""
    data, deadline = b"", time.monotonic() + seconds
    while wanted.encode() not in data:
        assert select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0], data
        more = os.read(pipe.fileno(), 65536)
        assert more, data
        data += more
    return data.decode(errors="replace")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def events(text, *kinds):
    found = [json.loads(line) for line in text.splitlines()]
    return [event for event in found if not kinds or event["type"] in kinds]


def program(name):
    """A system program's path. Without it the test skips, but fails in CI, which installs it."""
    path = shutil.which(name)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    assert path, f"{name} is not installed"
    return path
