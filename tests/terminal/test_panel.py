"""The panel, on a real pseudo-terminal."""

import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest
from support.checkpoints import TEMPLATE, write_llama
from support.ggufs import write_gguf
from support.running import CHAT, GARDEN, HARBOUR, STREAMGEN, events, program, run, wait_for
from support.sound import samples_of, write
from support.terminal import RECITE, Terminal

from streamgen.terminal.streams import inert

pytestmark = pytest.mark.usefixtures("gguf", "whisper_folder")
ASK = f"streamgen generate -m {CHAT} --temp 0"
COUNT = f"{ASK} --raw '1, 2, 3, 4,'"
RECITED = f"{RECITE} --raw '1, 2, 3, 4,'"
DECODE = f"streamgen decode-tokens -m {CHAT}"
FRAME = "╭".encode()


def go_on_once_drawn(command, folder, **options):
    """Run a recital that pauses until the panel has been drawn under its text."""
    terminal = Terminal(f"PAUSE=seen {command}", cwd=folder, **options)
    terminal.wait_for("14,").wait_for("╭")
    (folder / "seen").touch()
    return terminal.finish()


def test_generate_draws_counters_and_leaves_the_text_once(tmp_path):
    terminal = go_on_once_drawn(f"{RECITED} -n 120", tmp_path)
    assert FRAME in terminal.raw and "╭" not in terminal.text
    *text, summary = " ".join(terminal.lines).partition(" 11 input")
    numbers = text[0].replace(",", "").split()
    assert numbers == [str(number) for number in range(5, 125)]
    assert all(
        words in summary for words in ("0 cached", "120 generated", "0 thinking", "tokens/s")
    )
    assert not terminal.screen.cursor.hidden


def test_thinking_is_dimmed(cache, tmp_path):
    model = write_gguf(tmp_path / "toy.gguf", template=TEMPLATE + "<think>")
    terminal = Terminal(f"streamgen generate -m {model} --temp 0 -n 9 Hi").finish()
    shown = events(
        run("generate", "-m", model, "--temp", 0, "-n", 9, "-f", "jsonl", "Hi", status=1).out
    )
    assert f"\x1b[2m{inert(shown[1]['text'])[:2]}".encode() in terminal.raw
    assert "its 9 tokens on thinking" in terminal.text


def test_transcribe_shows_times_language_and_an_inert_file_name(tmp_path):
    name = shutil.copy(HARBOUR, tmp_path / "[red]\x1b[2J:smile:.ogg")
    terminal = Terminal(f"streamgen transcribe -m tiny {shlex.quote(str(name))}").finish()
    assert terminal.lines[0].startswith("00:00.") and "lighthouse" in terminal.lines[0].lower()
    assert "[red]␛[2J:smile:".encode() in terminal.raw and b"\x1b[2J" not in terminal.raw
    assert "\nen (" in terminal.text


@pytest.mark.parametrize("flags", ["", "--no-panel"])
def test_markup_and_control_sequences_are_inert(smol, flags):
    ids = " ".join(map(str, smol.encode("[/INST] [red]x :smile: \x1b[2J\x9b\x07\rend").ids))
    assert Terminal(f"{DECODE} {flags} {ids}").finish().lines == [
        "[/INST] [red]x :smile: ␛[2J\\x9b␇␍end"
    ]


@pytest.fixture
def trickle(smol, tmp_path):
    """Feeds lines, as ids, to the FIFO `ids`. It waits for every 25th to be shown."""
    os.mkfifo(tmp_path / "ids")
    with (tmp_path / "ids").open("r+b", buffering=0) as fifo:

        def feed(lines, wait_until_shown):
            for count, line in enumerate(lines, 1):
                fifo.write(" ".join([*map(str, smol.encode(f"{line}\n").ids), "\n"]).encode())
                if count % 25 == 0 or count == len(lines):
                    wait_until_shown(" ".join(line.split()[:2]))

        feed.end = fifo.close
        yield feed


@pytest.mark.parametrize("rows", [1, 3, 10])
def test_each_line_reaches_the_scrollback_once(trickle, tmp_path, rows):
    lines = [f"行 {number} " + "語" * (number % 30) + "." for number in range(200)]
    terminal = Terminal(f"{DECODE} < ids", rows=rows, columns=40, cwd=tmp_path)
    trickle(lines, terminal.wait_for)
    trickle.end()
    assert "".join(terminal.finish().text.split()) == "".join("".join(lines).split())


@pytest.mark.parametrize(("rows", "first"), [("10", 70), ("150", 2)])
def test_a_resize_repeats_and_loses_nothing(trickle, tmp_path, rows, first):
    def tmux(*arguments):
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", tmp_path / "s", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def screen():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    lines = [f"line {number} 語 of the text" for number in range(200)]
    command = f"{STREAMGEN} decode-tokens -m {CHAT} < {tmp_path}/ids; echo END; sleep 99"
    tmux("new-session", "-d", "-x", "90", "-y", rows, command)
    try:
        for part, width in ((lines[:first], "60"), (lines[first:130], "100"), (lines[130:], "")):
            trickle(part, lambda words: wait_for(lambda: words in screen() and "╭" in screen()))
            if width:
                tmux("resize-window", "-x", width, "-y", rows)
        trickle.end()
        wait_for(lambda: "END" in screen())
        assert [line.strip() for line in screen().splitlines() if "line" in line] == lines
        assert not {*"╭│╰─"} & {*screen()}
    finally:
        tmux("kill-server")


@pytest.mark.parametrize(
    "command",
    [
        f"{RECITED} -n 30 | cat",
        f"TERM=dumb {RECITED} -n 30",
        f"{RECITED} -n 30 -q",
        f"set -m; {RECITED} -n 30 & wait 2>/dev/null",
    ],
)
def test_no_panel_in_a_pipeline_a_dumb_terminal_or_the_background(command):
    terminal = Terminal(command).finish()
    assert b"\x1b" not in terminal.raw and terminal.lines[0].startswith(" 5, 6, 7")
    assert "generated" not in terminal.text  # which any panel leaves, however short the run


def test_head_ends_the_run_quietly():
    terminal = Terminal(f'{RECITED} | head -c2; echo " ${{PIPESTATUS[0]}}"').finish()
    assert terminal.lines == [" 5 141"]


def test_redirected_output_has_no_escapes_or_added_breaks(tmp_path):
    terminal = go_on_once_drawn(f"{RECITED} -n 60 >drawn; {RECITED} -n 60 >out 2>err", tmp_path)
    assert FRAME in terminal.raw
    drawn, out, err = ((tmp_path / name).read_bytes() for name in ("drawn", "out", "err"))
    assert (drawn, err, out.count(b"\n"), b"\x1b" in out) == (out, b"", 1, False)


def test_no_color(tmp_path):
    command = f"{RECITED} -n 60; {DECODE} --inspect 5 6"
    terminal = go_on_once_drawn(command, tmp_path, env={"NO_COLOR": "1"})
    assert FRAME in terminal.raw
    assert not any(code in terminal.raw for code in (b"36m", b"[30", b"[38", b"[90"))


def test_a_failed_load_leaves_only_its_error(tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF")
    terminal = Terminal("streamgen generate -m bad.gguf Hi", columns=300, cwd=tmp_path).finish()
    assert len(terminal.lines) == 2 and terminal.lines[0].startswith("streamgen: error: can't load")


def interrupt(terminal, seconds=120):
    terminal.type("\x03")
    terminal.finish(seconds)
    assert terminal.status == -2 and not terminal.screen.cursor.hidden
    assert "╭" not in terminal.text and "Traceback" not in terminal.text
    return terminal


def test_ctrl_c_during_output_keeps_the_text():
    text = interrupt(Terminal(f"exec {COUNT}").wait_for("9,")).text
    assert " 5, 6, 7, 8, 9" in text and " 200," not in text


def test_ctrl_c_while_the_prompt_is_read(tmp_path):
    (tmp_path / "long").write_text("word " * 8000)
    terminal = Terminal(f"exec {ASK} --no-cache < long", cwd=tmp_path).wait_for("reading")
    read = re.findall(r"([\d,]+) of 8,\d+", interrupt(terminal).raw.decode())
    assert int(read[-1].replace(",", "")) < 2000


def test_ctrl_c_during_a_download(hub):
    write_llama(hub.root / "acme/tiny")
    hub.stalled = True
    terminal = Terminal("exec streamgen generate -m acme/tiny Hi").wait_for("downloading")
    assert hub.halfway.wait(60)
    interrupt(terminal, seconds=5)  # before the stalled read gives up by itself


STUCK_LOADER = """
import ctypes, pathlib
from streamers.backends.llama.native import LlamaModel
from streamgen.app import main

def load(*arguments, **options):
    pathlib.Path("loading").touch()
    while True:
        ctypes.CDLL(None).sleep(600)

LlamaModel.__init__ = load
main()
"""


def test_ctrl_c_during_a_load(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK_LOADER)
    terminal = Terminal(f"exec python stuck.py generate -m {CHAT} Hi", cwd=tmp_path)
    terminal.wait_for("Loading").wait_until((tmp_path / "loading").exists)
    interrupt(terminal)


def test_live_shows_a_level():
    terminal = Terminal(
        f"(cat {GARDEN}; sleep 60) | streamgen transcribe -m tiny --live -"
    ).wait_for("level")
    assert "kitchen" in terminal.wait_for("kitchen").text
    terminal.close()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM])
def test_other_signals_give_the_cursor_back(number):
    terminal = Terminal(f"ulimit -c 0; PAUSE=/never exec {RECITED}").wait_for("╭").wait_for("9,")
    terminal.process.send_signal(number)
    assert terminal.finish().status == -number
    assert not terminal.screen.cursor.hidden and "╭" not in terminal.text


def test_a_real_model_is_counted_and_a_cut_answer_says_so():
    text = Terminal(f"{COUNT} -n 5", columns=200).finish().text
    assert "11 input · 0 cached · 5 generated · 0 thinking" in text and "cut off by -n" in text


def test_the_last_command_shows_a_transcriptions_progress(tmp_path):
    write(tmp_path / "audio.wav", samples_of(HARBOUR))
    # The recording does not end until its progress has been seen.
    feed = "mkfifo talk.wav; (cat audio.wav; until [ -e seen ]; do sleep 0.05; done) > talk.wav &"
    pipeline = f"{feed} streamgen transcribe -m tiny -l en talk.wav | {RECITE} -n 3 Summarise"
    terminal = Terminal(pipeline, cwd=tmp_path).wait_for("talk.wav")
    (tmp_path / "seen").touch()
    terminal.finish()
    assert terminal.status == 0 and "talk.wav" not in terminal.text and "╭" not in terminal.text
