"""The recording of a page: how it is found, and when it is copied."""

import re
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from support.sound import RATE, samples_of
from support.tones import ffmpeg, time_in, write_tones
from support.transcripts import save_json, segment

from streamers.backends.speech.audio import playback
from streamgen.transcribe.audio import _recordings_in
from streamgen.transcribe.page_recording import PageRecording

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
PICTURE = "-f lavfi -i color=s=32x32:r=2:d=6"


def recording_links(inputs, folder):
    return PageRecording(inputs, folder, None, True, console=None).find("-").links


@pytest.mark.parametrize(
    ("files", "inputs", "folder", "links"),
    [
        ("a.wav", "a.wav", ".", "a.wav"),
        ("in/a#?.wav", "in/a#?.wav", "x/y", "../../in/a%23%3F.wav a%23%3F.wav"),
        ("c:d.wav", "c:d.wav", ".", "c%3Ad.wav"),
        ("in/a.json in/a.wma in/a.MP3 in/ab.wav", "in/a.json", "x", "../in/a.MP3 a.MP3"),
        ("in/a.en.srt in/a.mp4", "in/a.en.srt", "in", "a.mp4"),
        ("in/a.wav.json in/a.wav", "in/a.wav.json", "in", "a.wav"),
        ("in/a.json x/a.ogg", "in/a.json", "x", "a.ogg"),
        ("in/a.json a.ogg", "in/a.json", "in", "../a.ogg a.ogg"),
        ("fixed.md in/a.json in/a.ogg", "fixed.md in/a.json", ".", "in/a.ogg a.ogg"),
        ("x/b.jsonl in/a.ogg", "x/b.jsonl in/a.ogg", "x", "../in/a.ogg a.ogg"),
        ("", "-", ".", ""),
    ],
)
def test_the_page_finds_its_recording(tmp_path, monkeypatch, files, inputs, folder, links):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, files.split()):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert recording_links(inputs.split(), Path(folder)) == links.split()


def test_a_recording_that_is_not_found_is_looked_for_beside_the_page(tmp_path):
    links = recording_links([str(tmp_path / "2024.05.json")], tmp_path)
    assert {"2024.05.mp3", "2024.05.wav", "2024.05.mp4"} <= set(links)
    assert "2024.mp3" not in links


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones") / "tones.wav", 6)


@pytest.fixture
def record(tones, tmp_path):
    """Makes a recording, and talk.json beside it."""

    def make(name="talk.mp3", arguments="-q:a 5"):
        save_json(tmp_path / "talk.json", [segment(1, "Hello there.")])
        ffmpeg("-y", "-i", tones, *arguments.split(), tmp_path / name)
        return tmp_path / name

    return make


def sources(html):
    return re.findall(r'<source src="(.*?)"( data-inexact)?>', html)


def player(html):
    return re.search(r"<(audio|video)\b", html.rpartition("</head>")[2])[1]


def copies():
    return sorted(Path().rglob("*.page-*"))


def page(here, *arguments):
    done = here("transcribe", "talk.json", "-f", "html", *arguments)
    assert done.err == ""
    return done.out


def packets(path):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(audio=0) if packet.size]


def time_heard(path, seconds):
    sound = samples_of(path)[int(seconds * RATE) :][:1024]
    return time_in(np.abs(np.fft.rfft(sound))[:-1])


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "arguments", "element"),
    [
        ("talk.wav", "", "audio"),
        ("talk.flac", "", "audio"),
        ("talk.m4a", "", "audio"),
        ("talk.ogg", "", "audio"),
        ("talk.mp3", "-b:a 64k -ar 44100", "audio"),
        ("talk.mp3", "-f lavfi -i color=s=32x32:r=1:d=1 -map 0 -map 1 -c:v png", "audio"),
        ("talk.mp4", f"{PICTURE} -c:v libx264", "video"),
    ],
)
def test_a_recording_that_plays_exactly_is_not_copied(here, record, name, arguments, element):
    record(name, arguments)
    html = page(here)
    assert (sources(html), player(html), copies()) == ([(name, "")], element, [])
    assert float(re.search(r'data-duration="([\d.]+)"', html)[1]) == pytest.approx(6, abs=0.1)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "arguments", "is_kept", "element"),
    [
        ("talk.mp3", "-q:a 5", True, "audio"),
        ("talk.mp3", "-q:a 5 -write_xing 0", True, "audio"),
        ("talk.aac", "", True, "audio"),
        ("talk.opus", "-output_ts_offset 5", True, "audio"),
        ("talk.webm", "-live 1", True, "audio"),
        ("talk.ts", f"{PICTURE} -c:v libx264 -c:a aac", True, "video"),
        ("talk.mkv", f"{PICTURE} -c:v libx264 -c:a ac3", False, "video"),
        ("talk.wmv", PICTURE, False, "audio"),
        ("talk.aiff", "", False, "audio"),
    ],
)
def test_any_other_is_copied_on_the_same_clock(here, record, name, arguments, is_kept, element):
    recording = record(name, arguments)
    before = recording.read_bytes()
    html = page(here)
    (copy,) = copies()
    assert sources(html) == [(copy.name, ""), (name, " data-inexact")]
    assert player(html) == element
    assert time_heard(copy, 5.1) == time_heard(recording, 5.1)
    assert packets(recording)[20].endswith(packets(copy)[20]) == is_kept
    assert recording.read_bytes() == before


@needs_ffmpeg
def test_the_copy_has_the_track_that_was_chosen(here, record):
    record("talk.mka", "-map 0 -map 0 -filter:a:1 atrim=2,asetpts=PTS-STARTPTS -c:a flac")
    here("transcribe", "talk.json", "-f", "html", "--track", 1)
    assert time_heard(*copies(), 1.1) == 3.125


@needs_ffmpeg
def test_a_copy_is_made_once_and_again_if_the_recording_changes(here, record):
    record().chmod(0o600)
    page(here, "-o", "out")
    (copy,) = copies()
    made = copy.stat()
    assert (copy.parent, made.st_mode & 0o777) == (Path("out"), 0o600)
    page(here, "-o", "out", "--overwrite")
    assert copies() == [copy] and copy.stat().st_ino == made.st_ino
    record(arguments="-q:a 7")
    page(here, "-o", "out", "--overwrite")
    assert len(copies()) == 2 and copy.name not in Path("out/talk.html").read_text()


@needs_ffmpeg
def test_only_a_page_gets_a_copy_and_it_can_be_turned_off(here, record):
    record()
    here("transcribe", "talk.json", "-f", "md,srt", "--beside")
    assert sources(page(here, "--no-copy")) == [("talk.mp3", " data-inexact")]
    assert copies() == []


@needs_ffmpeg
def test_a_copy_is_not_one_of_a_folders_recordings(here, record):
    record()
    page(here)
    assert len(copies()) == 1 and _recordings_in(".") == ["talk.mp3"]


@needs_ffmpeg
def test_a_file_with_the_copys_name_is_left_alone(here, record):
    record()
    page(here)
    (copy,) = copies()
    copy.write_text("mine")
    done = here("transcribe", "talk.json", "-f", "html")
    assert copy.read_text() == "mine" and f"{copy} is in the way" in done.err
    assert sources(done.out) == [("talk.mp3", " data-inexact")]


@needs_ffmpeg
def test_a_copy_that_fails_leaves_a_page_and_no_file(here, record, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    record()
    monkeypatch.setattr(playback, "_write", fill_the_disk)
    done = here("transcribe", "talk.json", "-f", "html")
    assert "from the wrong place" in done.err and "No space left" in done.err
    assert "Hello" in done.out and copies() == []


@needs_ffmpeg
@pytest.mark.parametrize("saved_as", ["out/renamed.html", "downloads/talk.corrected (1).html"])
def test_a_page_made_from_a_page_has_its_title_and_recording(here, record, saved_as):
    record("talk.flac", "")
    page(here, "-o", "out")
    Path(saved_as).parent.mkdir(exist_ok=True)
    Path("out/talk.html").rename(saved_as)
    html = here("transcribe", saved_as, "-f", "html").out
    assert sources(html)[0] == ("talk.flac", "") and "<title>talk</title>" in html
