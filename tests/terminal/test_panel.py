"""The panel, on a real pseudo-terminal."""

import shlex
import shutil
import signal
import subprocess
import time

import pytest
from support.checkpoints import TEMPLATE, write_llama
from support.running import CHAT, GARDEN, HARBOUR, STREAMGEN, events, program, run, wait_for
from support.sound import samples_of, write
from support.terminal import Terminal

from streamgen.terminal.streams import inert

pytestmark = pytest.mark.usefixtures("gguf", "whisper_folder")
ASK = f"streamgen generate -m {CHAT} --temp 0"
COUNT = f"{ASK} --raw '1, 2, 3, 4,'"
DECODE = f"streamgen decode-tokens -m {CHAT}"
FRAME = "╭".encode()


def test_generate_draws_counters_and_leaves_the_text_once():
    terminal = Terminal(f"{COUNT} -n 120").finish()
    assert FRAME in terminal.raw and "╭" not in terminal.text
    *text, summary = " ".join(terminal.lines).partition(" 11 input")
    numbers = text[0].replace(",", "").split()
    assert numbers[:25] == [str(number) for number in range(5, 30)]
    assert all(
        words in summary for words in ("0 cached", "120 generated", "0 thinking", "tokens/s")
    )
    assert not terminal.screen.cursor.hidden


def test_thinking_is_dimmed(cache, tmp_path):
    model = write_llama(tmp_path / "model", TEMPLATE + "<think>")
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


def slow_ids(smol, tmp_path, lines, pause=0.015):
    """A command that trickles the ids of `lines` into decode-tokens, over many frames."""
    (tmp_path / "ids").write_text(
        "".join(" ".join(map(str, smol.encode(f"{line}\n").ids)) + "\n" for line in lines)
    )
    trickle = f"while read -r ids; do echo $ids; sleep {pause}; done < {tmp_path}/ids"
    return f"{trickle} | {STREAMGEN} decode-tokens -m {CHAT}"


@pytest.mark.parametrize("rows", [1, 3, 10])
def test_each_line_reaches_the_scrollback_once(smol, tmp_path, rows):
    lines = [f"行{number} " + "語" * (number % 30) + "." for number in range(200)]
    terminal = Terminal(slow_ids(smol, tmp_path, lines, 0.005), rows=rows, columns=40).finish()
    assert "".join(terminal.text.split()) == "".join("".join(lines).split())


@pytest.mark.parametrize(("rows", "first"), [("10", "line 70 "), ("150", "line 1 ")])
def test_a_resize_repeats_and_loses_nothing(smol, tmp_path, rows, first):
    def tmux(*arguments):
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", tmp_path / "s", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def screen():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    lines = [f"line {number} 語 of the text" for number in range(200)]
    tmux(
        "new-session",
        "-d",
        "-x",
        "90",
        "-y",
        rows,
        f"{slow_ids(smol, tmp_path, lines)}; echo END; sleep 99",
    )
    try:
        for shown, width in ((first, "60"), ("line 130 ", "100")):
            wait_for(lambda shown=shown: shown in screen())
            tmux("resize-window", "-x", width, "-y", rows)
        wait_for(lambda: "END" in screen())
        assert [line.strip() for line in screen().splitlines() if "line" in line] == lines
        assert not {*"╭│╰─"} & {*screen()}
    finally:
        tmux("kill-server")


@pytest.mark.parametrize(
    "command",
    [
        f"{COUNT} -n 30 | cat",
        f"TERM=dumb {COUNT} -n 30",
        f"{COUNT} -n 30 -q",
        f"set -m; {COUNT} -n 30 & wait 2>/dev/null",
    ],
)
def test_no_panel_in_a_pipeline_a_dumb_terminal_or_the_background(command):
    terminal = Terminal(command).finish()
    assert b"\x1b" not in terminal.raw and terminal.lines[0].startswith(" 5, 6, 7")


def test_head_ends_the_run_quietly():
    assert Terminal(f'{COUNT} | head -c2; echo " ${{PIPESTATUS[0]}}"').finish().lines == [" 5 141"]


def test_redirected_output_has_no_escapes_or_added_breaks(tmp_path):
    terminal = Terminal(f"{COUNT} -n 60 >drawn; {COUNT} -n 60 >out 2>err", cwd=tmp_path).finish()
    assert FRAME in terminal.raw
    drawn, out, err = ((tmp_path / name).read_bytes() for name in ("drawn", "out", "err"))
    assert (drawn, err, out.count(b"\n"), b"\x1b" in out) == (out, b"", 1, False)


def test_no_color():
    terminal = Terminal(f"{COUNT} -n 60; {DECODE} --inspect 5 6", env={"NO_COLOR": "1"}).finish()
    assert FRAME in terminal.raw
    assert not any(code in terminal.raw for code in (b"36m", b"[30", b"[38", b"[90"))


def test_a_failed_load_leaves_only_its_error(tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF")
    terminal = Terminal("streamgen generate -m bad.gguf Hi", columns=300, cwd=tmp_path).finish()
    assert len(terminal.lines) == 2 and terminal.lines[0].startswith("streamgen: error: can't load")


def interrupt(terminal):
    terminal.type("\x03")
    started = time.monotonic()
    terminal.finish()
    assert time.monotonic() - started < 5  # far less than the work that was left
    assert terminal.status == -2 and not terminal.screen.cursor.hidden
    assert "╭" not in terminal.text and "Traceback" not in terminal.text
    return terminal


def test_ctrl_c_during_output_keeps_the_text():
    assert " 5, 6, 7, 8, 9" in interrupt(Terminal(f"exec {COUNT}").wait_for("9,")).text


def test_ctrl_c_while_the_prompt_is_read(tmp_path):
    (tmp_path / "long").write_text("word " * 8000)
    interrupt(Terminal(f"exec {ASK} --no-cache < long", cwd=tmp_path).wait_for("reading"))


def test_ctrl_c_during_a_download(hub):
    write_llama(hub.root / "acme/tiny")
    hub.stalled = True
    terminal = Terminal("exec streamgen generate -m acme/tiny Hi").wait_for("downloading")
    assert hub.halfway.wait(60)
    interrupt(terminal)


STUCK_LOADER = """
import ctypes, pathlib
from streamers.backends.libllama.native import LlamaModel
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
    terminal = Terminal(f"ulimit -c 0; exec {COUNT}").wait_for("╭").wait_for("9,")
    terminal.process.send_signal(number)
    assert terminal.finish().status == -number
    assert not terminal.screen.cursor.hidden and "╭" not in terminal.text


def test_a_cut_answer_says_so():
    assert "cut off by -n" in Terminal(f"{COUNT} -n 5", columns=200).finish().text


def test_the_last_command_shows_a_transcriptions_progress(tmp_path):
    write(tmp_path / "audio.wav", samples_of(HARBOUR))
    # The recording does not end until its progress has been seen.
    feed = "mkfifo talk.wav; (cat audio.wav; until [ -e seen ]; do sleep 0.05; done) > talk.wav &"
    pipeline = f"{feed} streamgen transcribe -m tiny -l en talk.wav | {ASK} -n 3 Summarise"
    terminal = Terminal(pipeline, cwd=tmp_path).wait_for("talk.wav")
    (tmp_path / "seen").touch()
    terminal.finish()
    assert terminal.status == 0 and "talk.wav" not in terminal.text and "╭" not in terminal.text
