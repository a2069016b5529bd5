"""Commands that hand their work to the resident process."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys

import pytest
from support.ggufs import write_gguf
from support.running import (
    GARDEN,
    HARBOUR,
    STREAMGEN,
    events,
    read_until,
    refusal,
    run,
    start,
    wait_for,
)
from support.sound import pcm, samples_of
from support.terminal import Terminal

from streamgen.hosting.resident.control import residents
from streamgen.hosting.resident.messages import check_same_user

ENGINES = {"numpy", "llama_cpp", "ctranslate2", "av", "jinja2", "pydantic"}


@pytest.fixture
def ask(toy, resident):
    flags = ("-t", 1, "--temp", 0, "--no-stdin", "-f", "jsonl", "-n", 20)
    return ("generate", "-m", toy, *flags, "Hello there")


def cached(done):
    return events(done.out)[-1]["cached_input_tokens"]


def test_by_hand_it_stays_and_a_script_only_uses_it(ask, toy, monkeypatch):
    monkeypatch.delenv("STREAMGEN_KEEP")
    alone = run(*ask)
    assert residents() == []
    by_hand = Terminal(f"""echo "$(streamgen generate -m {toy} -t 1 -n 3 'Hello there')" end""")
    assert by_hand.finish().text.endswith(" end")
    (kept,) = residents()
    again = run(*ask)
    assert cached(again) > 0 == cached(alone) == cached(run(*ask, "--keep", 0))
    assert events(again.out)[-1]["answer"] == events(alone.out)[-1]["answer"]
    assert 250 < kept.activity().seconds_left <= 300
    assert run("models", "list").out.split("\t")[:2] == [str(toy), "loaded"]
    run("models", "stop", toy)
    assert residents() == [] and "not loaded" in refusal("models", "stop", toy)


def test_it_holds_nothing_of_its_callers_and_leaves_when_idle(ask, resident, tmp_path):
    run(*ask, cwd=tmp_path)
    process = residents()[0].process
    assert {os.path.realpath(f"/proc/{process.pid}/fd/{n}") for n in range(3)} == {os.devnull}
    assert (process.cwd(), process.terminal(), process.net_connections("inet")) == ("/", None, [])
    assert stat.S_IMODE(resident.stat().st_mode) == 0o700
    run(*ask, "--keep", "0.1s")
    wait_for(lambda: not list(resident.glob("*.sock")), 20)


def test_the_command_that_hands_over_imports_no_engine(ask, whisper_folder):
    for arguments in (ask, ("transcribe", "-m", whisper_folder, GARDEN)):
        command = [sys.executable, "-X", "importtime", STREAMGEN, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        loaded = {
            line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()
        }
        assert "typer" in loaded and not loaded & ENGINES


def test_twenty_at_once_share_one_process(ask):
    commands = [start(*ask) for _ in range(20)]
    answers = {events(each.communicate(timeout=120)[0].decode())[-1]["answer"] for each in commands}
    assert (len(answers), {each.returncode for each in commands}, len(residents())) == (1, {0}, 1)


def test_other_settings_or_a_changed_file_get_another_process(ask, toy):
    run(*ask)
    assert cached(run(*ask)) > 0 == cached(run(*ask, "-c", 512)) == cached(run(*ask, "--no-cache"))
    write_gguf(toy.with_suffix(".new"), allowed=b"z").replace(toy)
    assert events(run(*ask).out)[-1]["answer"] == "z" * 20
    assert len(residents()) == 3


def test_a_death_in_mid_answer_is_an_error_and_the_next_command_works(ask, resident):
    with start(*ask, "-n", 8000, "--no-draft") as command:
        before = read_until(command.stdout, '"text"')
        residents()[0].process.kill()
        *texts, error, end = events(before + command.stdout.read().decode())
        assert (command.wait(), b"mid-answer" in command.stderr.read()) == (1, True)
    assert (error["type"], end["answer"]) == (
        "error",
        "".join(each.get("text", "") for each in texts),
    )
    assert list(resident.glob("*.sock")) and run(*ask).err == "" and len(residents()) == 1


def test_a_folder_that_others_can_open_is_not_used(ask, resident):
    resident.mkdir(0o755)
    assert run(*ask).err == "" and list(resident.iterdir()) == []


def test_another_users_peer_is_refused(monkeypatch):
    one, other = socket.socketpair()
    with one, other:
        check_same_user(one)
        monkeypatch.setattr(os, "getuid", lambda: 54321)
        with pytest.raises(PermissionError):
            check_same_user(one)


def test_an_idle_model_gives_way_and_removing_stops_it(ask, hub, monkeypatch):
    (hub.root / "acme/toy").mkdir(parents=True)
    write_gguf(hub.root / "acme/toy/m.gguf")
    run(*ask)
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", "510")
    run(*ask, "-m", "acme/toy")
    assert [each.spec.name for each in residents()] == ["acme/toy"]
    run("models", "remove", "acme/toy")
    assert residents() == []


def test_audio_by_a_relative_name_a_redirect_and_live(whisper_folder, resident):
    go = ("transcribe", "-m", whisper_folder, "-l", "en", "-f", "jsonl")
    with HARBOUR.open("rb") as file, start(*go, "-", stdin=file) as redirected:
        assert events(redirected.stdout.read().decode())[0]["duration"] > 10
    assert events(run(*go, GARDEN.name, cwd=GARDEN.parent).out)[0]["file"] == GARDEN.name
    assert "read gone.wav:" in run(*go, "gone.wav", status=1).err
    with start(*go, "--live", "--pcm", 16000, "-") as live:
        live.stdin.write(pcm(samples_of(GARDEN)))
        before = read_until(live.stdout, "sister")
        live.send_signal(signal.SIGINT)
        assert events(before + live.stdout.read().decode())[-1]["finish_reason"] == "interrupted"
    assert len(residents()) == 1


def test_a_playlist_on_stdin_opens_nothing(whisper_folder, resident, tmp_path):
    shutil.copy(GARDEN, tmp_path / "secret.ogg")
    (playlist := tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile secret.ogg\n")
    with playlist.open("rb") as file, start("transcribe", "-m", "tiny", "-", stdin=file) as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (1, b"") and b"stdin" in err
    assert len(residents()) == 1
