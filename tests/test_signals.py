"""Whenever a signal comes, what was written is a clean start of the whole."""

import functools
import io
import json
import os
import select
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.running import CHAT, HARBOUR, Process, events, read_until, start, wait_for
from support.sound import HARBOUR_WORDS, RATE, heard, pcm, samples_of, silence

pytestmark = pytest.mark.usefixtures("gguf")
DECODE = ("decode-tokens", "-m", CHAT)
WHOLE = (b"Hello world!" * 20 + b"\n") * 2000  # far more than a pipe holds

SAY_WHEN_A_SIGNAL_IS_HEARD = """
from streamgen.signals import interrupt
request = interrupt.request
interrupt.request = lambda: (request(), os.write(2, b"heard"))
"""
CTRL_C_AT_A_STEP = """
def press(event, details):
    if event in ("import", "open") and str(details[0]).endswith({step!r}):
        os.kill(os.getpid(), signal.SIGINT)
sys.addaudithook(press)
"""


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "ids").write_text(f"{[19556, 905, 17] * 20}\n" * 2000)
    return tmp_path / "ids"


def start_after(code, *arguments):
    """The command, in a process that runs `code` first."""
    script = f"import os, signal, sys\n{code}\nfrom streamgen.__main__ import main\nmain()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return Process([sys.executable, "-c", script, *map(str, arguments)], bufsize=0, **pipes)


@pytest.mark.parametrize("format", ["text", "jsonl"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("pipe_is_full", [False, True])
def test_behind_a_slow_reader(rows, format, number, pipe_is_full):
    out, into = os.pipe()
    job = (*DECODE, "-i", rows, "-f", format)
    with io.FileIO(out) as reader, start(*job, stdout=into) as process:
        data = reader.read(1)
        if pipe_is_full:
            wait_for(lambda: not select.select([], [into], [], 0)[1])
        os.close(into)
        process.send_signal(number)
        data += reader.read()
        assert (process.wait(), process.stderr.read()) == (-number, b"")
    if format == "jsonl":
        assert json.loads(data.splitlines()[-1])["type"] == "end"
        data = "".join(e.get("text", "\n" * (e["type"] == "end")) for e in events(data)).encode()
    assert WHOLE.startswith(data.rstrip()) and len(data) < len(WHOLE) / 2


def test_under_nohup_a_hangup_stops_nothing(rows):
    ignore = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    with start(*DECODE, "-i", rows, preexec_fn=ignore) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGHUP)
        assert first + process.stdout.read() == WHOLE
        assert process.wait() == 0


def test_a_second_signal_ends_a_process_that_cannot_write(tmp_path):
    np.full(10**6, 19556, "<u2").tofile(path := tmp_path / "ids")
    job = (*DECODE, "-i", path, "--dtype", "uint16")
    with start_after(SAY_WHEN_A_SIGNAL_IS_HEARD, *job) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "heard")
        assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


@pytest.mark.parametrize(
    "step", ["typer", "streamgen.signals", "streamgen.tokens.reader", "tokenizer.json"]
)
def test_during_the_first_imports(step):
    with start_after(CTRL_C_AT_A_STEP.format(step=step), *DECODE) as process:
        assert (process.wait(60), process.stderr.read()) == (-signal.SIGINT, b"")


def test_ctrl_c_finishes_the_live_audio_that_was_taken_in(tmp_path, whisper_folder, both_ways):
    job = ("transcribe", "-m", "tiny", "-l", "en", "--live", "--pcm", RATE, "-o", tmp_path, "-")
    with start(*job) as process:
        # The silence is more than the pipes hold, so all the speech is in when the write returns.
        process.stdin.write(pcm(np.r_[np.tile(samples_of(HARBOUR), 2), silence(15)]))
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT
    assert [path.name for path in tmp_path.iterdir()] == ["stdin.txt"]
    assert heard((tmp_path / "stdin.txt").read_text(), HARBOUR_WORDS) == HARBOUR_WORDS * 2


def test_a_signal_that_another_thread_gets_still_ends_a_wait():
    code = """
import os, signal, sys, threading, time
from streamers import Interrupted
from streamgen import signals

def signal_this_thread():
    main = threading.main_thread().ident
    while sys._current_frames()[main].f_code.co_name != "_next_of":
        time.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)
    threading.Event().wait()

signals.listen()
try:
    signals.interrupt.wait_for(signal_this_thread)
except Interrupted:
    os._exit(7)
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 7
