"""Whenever a signal comes, what was written is a clean start of the whole."""

import functools
import json
import random
import signal
import time

import numpy as np
import pytest
from support.running import CHAT, HARBOUR, events, run, start
from support.sound import HARBOUR_WORDS, RATE, heard, pcm, samples_of, silence

pytestmark = pytest.mark.usefixtures("gguf")
STOPPING = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.mark.parametrize("format", ["text", "jsonl"])
def test_behind_a_slow_reader(tmp_path, format):
    (path := tmp_path / "ids").write_text("[19556, 905, 17]\n" * 40_000)
    job, chance = ("decode-tokens", "-m", CHAT, "-i", path, "-f", format), random.Random(0)
    for _ in range(6):
        with start(*job) as process:
            data = process.stdout.read(chance.randrange(1, 70_000))
            time.sleep(chance.random() / 5)
            process.send_signal(number := chance.choice(STOPPING))
            data += process.stdout.read()
            assert (process.wait(), process.stderr.read()) == (-number, b"")
        if format == "jsonl":
            assert json.loads(data.splitlines()[-1])["type"] == "end"
            data = "".join(
                e.get("text", "\n" * (e["type"] == "end")) for e in events(data)
            ).encode()
        assert (b"Hello world!\n" * 40_000).startswith(data.rstrip()) and len(data) < 500_000


def test_under_nohup_a_hangup_stops_nothing(tmp_path):
    (path := tmp_path / "ids").write_text("[19556, 905, 17]\n" * 40_000)
    ignore = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    with start("decode-tokens", "-m", CHAT, "-i", path, preexec_fn=ignore) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGHUP)
        assert first + process.stdout.read() == b"Hello world!\n" * 40_000
        assert process.wait() == 0


def test_a_second_signal_ends_a_process_that_cannot_write(tmp_path):
    np.full(10**6, 19556, "<u2").tofile(path := tmp_path / "ids")
    with start("decode-tokens", "-m", CHAT, "-i", path, "--dtype", "uint16") as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT


def test_during_the_first_imports():
    started = time.monotonic()
    run("--version")
    seconds = time.monotonic() - started
    for share in (0.5, 0.65, 0.8, 1):  # before these, Python itself is still starting
        with start("decode-tokens", "-m", CHAT) as process:
            time.sleep(share * seconds)
            process.send_signal(signal.SIGINT)
            assert (process.wait(20), process.stderr.read()) == (-signal.SIGINT, b"")


def test_ctrl_c_finishes_the_live_audio_that_was_taken_in(tmp_path, whisper_folder, both_ways):
    job = ("transcribe", "-m", "tiny", "-l", "en", "--live", "--pcm", RATE, "-o", tmp_path, "-")
    with start(*job) as process:
        # The silence is more than the pipes hold, so all the speech is in when the write returns.
        process.stdin.write(pcm(np.r_[np.tile(samples_of(HARBOUR), 2), silence(15)]))
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT
    assert [path.name for path in tmp_path.iterdir()] == ["stdin.txt"]
    assert heard((tmp_path / "stdin.txt").read_text(), HARBOUR_WORDS) == HARBOUR_WORDS * 2
