"""Audio as people have it reads as the clean file does, or with a message that names the cause."""

import io
import socket

import av
import numpy as np
import pytest
from support import sound
from support.running import GARDEN, HARBOUR
from support.sound import GARDEN_WORDS, RATE, heard, samples_of, write

from streamers import StreamersError
from streamers.backends.speech.audio import containers
from streamers.backends.whisper.engine import log_mel

SPEECH, LONG = samples_of(GARDEN), samples_of(HARBOUR)


@pytest.mark.parametrize(
    ("name", "samples", "options"),
    [
        ("phone.wav", SPEECH, {"rate": 8000, "codec": "pcm_mulaw"}),
        ("studio.flac", [SPEECH, SPEECH], {"rate": 96_000, "codec": "flac", "layout": "stereo"}),
        ("reversed.wav", [SPEECH, -SPEECH], {"layout": "stereo"}),
        ("one of eight.wav", np.outer(np.arange(8) == 2, SPEECH), {"layout": "7.1"}),
        ("quiet.wav", SPEECH / 300, {}),
        ("too loud.wav", SPEECH * 32768, {"codec": "pcm_f32le"}),
        ("offset.wav", SPEECH / 20 + 0.5, {}),
        ("http:é 100%d [x].m4a", SPEECH, {"codec": "aac", "format": "ipod"}),
        ("really an mp3.wav", SPEECH, {"codec": "mp3", "format": "mp3"}),
    ],
)
def test_any_rate_layout_level_container_or_name(
    transcriber, tmp_path, monkeypatch, name, samples, options
):
    write(tmp_path / name, samples, **options)
    monkeypatch.chdir(tmp_path)
    assert heard(transcriber.transcribe(name, language="en").text, GARDEN_WORDS) == GARDEN_WORDS


@pytest.mark.parametrize(
    ("codec", "suffix"), [("mp3", "mp3"), ("aac", "aac"), ("aac", "m4a"), ("flac", "flac")]
)
def test_damage_is_passed_with_a_warning_and_the_clock_holds(tmp_path, codec, suffix):
    path, warnings = write(tmp_path / f"a.{suffix}", LONG, codec, 44_100), []
    clean, data = samples_of(path, warnings), bytearray(path.read_bytes())
    assert warnings == []
    middle = len(data) // 2
    data[middle : middle + 2000] = np.random.default_rng(1).bytes(2000)
    path.write_bytes(data)
    damaged = samples_of(path, warnings)
    assert len(damaged) == pytest.approx(
        len(clean), abs=0.4 * RATE
    )  # bare AAC loses the damage's time
    assert "damaged" in warnings[0]


@pytest.mark.parametrize(
    ("codec", "suffix"), [("mp3", "mp3"), ("flac", "flac"), ("pcm_s16le", "wav")]
)
def test_a_cut_off_file_gives_what_there_is_and_warns(tmp_path, codec, suffix):
    path, warnings = write(tmp_path / f"a.{suffix}", LONG, codec), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    assert len(samples_of(path, warnings)) == pytest.approx(len(LONG) / 2, rel=0.15)
    assert "cut off" in warnings[-1]
    with path.open("rb") as file:  # as an upload is
        samples_of(file, of_open_file := [])
    assert "cut off" in of_open_file[-1]


def test_joined_files_of_two_rates(transcriber, tmp_path):
    halves = [
        write(tmp_path / f"{rate}.mp3", SPEECH, "mp3", rate).read_bytes()
        for rate in (44_100, 22_050)
    ]
    (tmp_path / "both.mp3").write_bytes(b"".join(halves))
    result = transcriber.transcribe(tmp_path / "both.mp3")
    assert heard(result.text, GARDEN_WORDS) == GARDEN_WORDS * 2
    assert result.duration == pytest.approx(2 * len(SPEECH) / RATE, abs=0.4)


def test_times_follow_the_players_clock(tmp_path):
    with av.open(tmp_path / "late.mkv", "w") as file:
        picture, stream = sound.add_video(file), file.add_stream("flac", RATE, layout="mono")
        picture()
        sound.encode(
            file,
            stream,
            sound.noise(4),
            at=lambda packet: 5 if packet.pts * packet.time_base < 2 else 15,
        )
    loud = np.flatnonzero(samples_of(tmp_path / "late.mkv")) / RATE
    hole = np.diff(loud).argmax()
    assert loud[[0, hole, hole + 1, -1]] == pytest.approx([5, 7, 17, 19], abs=0.15)


def test_the_default_track_unless_another_is_chosen(tmp_path):
    with av.open(tmp_path / "two.mkv", "w") as file:
        streams = [file.add_stream("flac", RATE, layout="mono") for _ in range(2)]
        streams[1].disposition = av.stream.Disposition.default.value
        for seconds, stream in enumerate(streams, 1):
            sound.encode(file, stream, sound.noise(seconds))
    assert [len(samples_of(tmp_path / "two.mkv", track=t)) // RATE for t in (None, 0)] == [2, 1]
    with pytest.raises(StreamersError, match=r"no audio track 2\. Choose from 0 to 1"):
        samples_of(tmp_path / "two.mkv", track=2)


def test_tags_that_are_not_utf_8(tmp_path):
    path = write(tmp_path / "a.wav", SPEECH)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(samples_of(path)) == len(SPEECH)


def test_what_is_not_audio(tmp_path):
    with av.open(tmp_path / "mute.mp4", "w") as file:
        sound.add_video(file)()
    (tmp_path / "empty.wav").touch()
    (tmp_path / "page.mp3").write_text("<html>Not found</html>" * 99)
    for name, words in (
        ("mute.mp4", "no audio track"),
        ("empty.wav", "as audio"),
        ("page.mp3", "as audio"),
        ("gone.wav", "No such file"),
        ("", "directory"),
    ):
        with pytest.raises(StreamersError, match=words):
            samples_of(tmp_path / name)


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_is_whispers(bands):
    from faster_whisper.feature_extractor import FeatureExtractor

    centred = SPEECH - SPEECH.mean()
    theirs = FeatureExtractor(bands)(np.pad(centred, (0, 30 * RATE - len(centred))))[:, :3000]
    assert np.abs(log_mel(SPEECH, bands, 30) - theirs).max() < 1e-3


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def playlists(folder, prefix):
    """Files that point to part.ts, by each means. `prefix` goes before that name."""
    write(folder / "part.ts", SPEECH, "aac", format="mpegts")
    texts = {
        "concat.mp3": f"ffconcat version 1.0\nfile {prefix}part.ts\n",
        "hls.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXT-X-MEDIA-SEQUENCE:0\n"
        f"#EXTINF:9,\n{prefix}part.ts\n#EXT-X-ENDLIST\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
def test_a_playlist_is_read_by_its_path_but_not_from_an_upload_or_a_pipe(
    tmp_path, monkeypatch, kind
):
    monkeypatch.chdir(tmp_path)
    for path in playlists(tmp_path, ""):
        assert len(samples_of(path)) == pytest.approx(len(SPEECH), abs=RATE / 4)
        stream = kind(path.read_bytes())
        stream.name = path.name
        with pytest.raises(StreamersError, match="as audio"):
            samples_of(stream)
    with pytest.raises(StreamersError, match="A playlist can't be piped or uploaded"):
        samples_of(kind((tmp_path / "concat.mp3").read_bytes()))


def test_a_stream_opens_nothing_else_even_if_its_format_is_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(containers._STREAM_LIMITS, "format_whitelist", "concat,hls,mpegts")
    for path in playlists(tmp_path, ""):
        with path.open("rb") as stream, pytest.raises(StreamersError, match="as audio"):
            samples_of(stream)


def test_a_named_playlist_never_reaches_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        for path in playlists(tmp_path, f"http://127.0.0.1:{server.getsockname()[1]}/"):
            with pytest.raises(StreamersError):
                samples_of(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *[(name, "aac") for name in ("adts", "mp4", "mov", "3gp", "flv", "mpegts", "latm")],
        *[(name, "pcm_s16le") for name in ("wav", "w64", "avi", "nut", "voc", "ircam", "caf")],
        *[(name, "pcm_s16be") for name in ("aiff", "au")],
        *[(name, name) for name in ("mp3", "flac", "ac3", "eac3", "tta")],
        *[("ogg", "libopus"), ("webm", "libopus"), ("matroska", "flac"), ("mpeg", "mp2")],
        *[("asf", "mp3"), ("wv", "wavpack"), ("wtv", "mp2"), ("sox", "pcm_s32le")],
    ],
)
def test_a_real_container_reads_the_same_from_an_upload(tmp_path, container, codec):
    path = write(tmp_path / "a", SPEECH[: 2 * RATE], codec, 48_000, format=container)
    named = samples_of(path)
    assert len(named) > RATE
    assert np.array_equal(samples_of(io.BytesIO(path.read_bytes())), named)
