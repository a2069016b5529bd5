"""`streamgen voices`, and the names that it gives, with made-up prints."""

import json
import shutil
import stat
from unittest import mock

import numpy as np
import pytest
from support.running import GARDEN, ROOT, THANKS

from streamers import TranscriptionRequest
from streamers.backends.speech.speakers import enrolment
from streamers.backends.speech.speakers.known import Namer
from streamers.backends.speech.speakers.timeline import Stretch, Timeline, VoicePrint
from streamers.voices import KnownVoice, known_voices, voices_dir
from streamgen.transcribe import command

MODEL = "ab" * 32
ANN, BO, CY = np.eye(3, dtype=np.float32)


def between(one, other, cosine):
    """A voice that is this like `one`."""
    return cosine * one + np.sqrt(1 - cosine**2) * other


def known(name, vector, model=MODEL):
    return KnownVoice(name, model, tuple(vector.tolist()), 20)


@pytest.fixture(autouse=True)
def _own_voices(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def sample(monkeypatch):
    """Sets who is heard in any recording: a voice and its seconds for each turn."""

    def has(*turns, model=MODEL):
        timeline, at = Timeline(), 0
        for number, (vector, seconds) in enumerate(turns):
            speaker = 9 - number  # the tracker's numbers are in no order
            frames = round(seconds * enrolment.FRAMES_A_SECOND)
            timeline.stretches.append(Stretch(speaker, at, np.ones(frames)))
            timeline.prints[speaker] = VoicePrint(vector, seconds)
            at += frames
        heard = enrolment._heard(model, timeline)
        monkeypatch.setattr(enrolment, "listen", lambda *_: (each for each in [heard]))

    return has


def test_a_voice_is_added_listed_and_removed(here, refused, sample):
    assert (here("voices").out, voices_dir().exists()) == ("", False)
    sample((ANN, 20))
    assert here("voices", "add", "Ann", "a.wav").err == ""
    assert here("voices").out == "Ann\t00:20\tabababab\n"
    (file,) = voices_dir().iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (voices_dir(), file)] == [0o700, 0o600]
    assert "no voice is called 'Bo'" in refused("voices", "remove", "Bo")
    here("voices", "remove", " ANN")
    assert list(voices_dir().iterdir()) == []


def test_a_stored_voice_of_format_1_opens():
    shutil.copytree(ROOT / "tests/data/voices-1", voices_dir())
    assert known_voices() == [KnownVoice("Zoë", MODEL, (0.6, 0, 0.8), 21.5)]


@pytest.mark.parametrize("name", ["../../up", "CON", "=1+1", "<b>Zoë</b>, Jr.", "李 " * 50])
def test_a_name_is_only_data(here, sample, tmp_path, name):
    sample((ANN, 20))
    here("voices", "add", name, "a.wav")
    assert [voice.name for voice in known_voices()] == [name.strip()]
    assert [path.parent for path in tmp_path.rglob("*.json")] == [voices_dir()]


@pytest.mark.parametrize("name", [" ", "A\x1b[2J", "A\u202eB", "speaker 2", "a" * 101])
def test_a_name_that_can_label_nobody_is_refused(refused, name):
    assert "name" in refused("voices", "add", name, "a.wav", status=2)


@pytest.mark.parametrize(
    ("turns", "flags", "message"),
    [
        ([], [], "found no speech in a.wav"),
        ([(ANN, 3.05)], [], "only 3.0 s"),
        ([(ANN, 9), (BO, 5)], [], "2 voices. You can hear Speaker 1 at 00:00, Speaker 2 at 00:09"),
        ([(ANN, 9), (BO, 5)], ["--speaker", "3"], "has no speaker '3'"),
        ([(ANN, 9), (BO, 2.05)], ["--speaker", "2"], "only 2.0 s"),
        (
            [(ANN, 20), (CY, 1), (BO, 20), (between(ANN, BO, -0.7), 20)],
            ["--speaker", "3"],
            "'3' may be the voice at 00:21 or at 00:41",
        ),
    ],
)
def test_a_sample_that_would_give_wrong_names_is_refused(refused, sample, turns, flags, message):
    sample(*turns)
    assert message in refused("voices", "add", "Ann", "a.wav", *flags)
    assert not voices_dir().exists()


@pytest.mark.parametrize("label", ["Speaker 2", "speaker  2", "2"])
def test_one_speaker_of_a_recording_is_added(here, sample, label):
    sample((CY, 0.2), (ANN, 9), (BO, 5))  # the first sound gives no word, and so no label
    here("voices", "add", "Bo", "a.wav", "--speaker", label)
    assert [voice.vector for voice in known_voices()] == [(0, 1, 0)]


def test_a_voice_that_a_piece_only_resembles_gains_no_place_and_no_seconds():
    frames = round(5 * enrolment.FRAMES_A_SECOND)
    timeline = Timeline(prints={at: VoicePrint(each, 5) for at, each in enumerate((ANN, BO, CY))})
    timeline.stretches = [Stretch(at, at * frames, np.ones(frames)) for at in range(3)]
    timeline.stretches.insert(1, Stretch(2, 0, np.full(frames, 0.3)))
    heard = enrolment._heard(MODEL, timeline)
    assert [(each, round(seconds)) for each, seconds in heard.seconds.items()] == [
        (0, 5),
        (1, 5),
        (2, 5),
    ]


def test_more_samples_are_kept_unless_they_are_somebody_elses(here, refused, sample):
    for vector, model in ((ANN, MODEL), (between(ANN, BO, 0.6), MODEL), (BO, "cd" * 32)):
        sample((vector, 10), model=model)
        here("voices", "add", "Ann", "a.wav")
    sample((CY, 10))
    assert "not the voice that is known as Ann" in refused("voices", "add", "Ann", "a.wav")
    assert here("voices").out == "Ann\t00:20\tabababab\nAnn\t00:10\tcdcdcdcd\n"
    sample((ANN, 10))
    assert "Anne sounds like Ann" in here("voices", "add", "Anne", "a.wav").err


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "a later streamgen"), ({"prints": [{"vector": [9]}]}, "is damaged")],
)
def test_a_file_that_cant_be_read_is_passed_over_and_kept(here, refused, sample, change, message):
    sample((ANN, 20))
    here("voices", "add", "Ann", "a.wav")
    (file,) = voices_dir().iterdir()
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))
    listed = here("voices")
    assert (listed.out, message in listed.err) == ("", True)
    assert message in refused("voices", "add", "Ann", "a.wav")
    assert file.read_text() == text


def labels(heard, voices, model=MODEL, **options):
    warnings = []
    request = TranscriptionRequest("a.wav", speakers=True, voices=voices, **options)
    namer = Namer(request, model, warnings.append)
    prints = {number: VoicePrint(vector, 10) for number, vector in enumerate(heard)}
    return [namer.label(number, number, prints) for number in prints] + warnings


def test_a_name_is_given_only_beyond_doubt():
    ann, bo = known("Ann", ANN), known("Bo", BO)
    assert labels([between(ANN, CY, 0.8), CY, BO], [ann, bo]) == ["Ann", "Speaker 2", "Bo"]
    assert labels([between(ANN, CY, 0.5)], [ann]) == ["Speaker 1"]
    assert labels([between(ANN, BO, 0.72)], [ann, bo]) == ["Speaker 1"]
    assert labels([between(ANN, CY, 0.75), ANN], [ann]) == ["Speaker 1", "Ann"]


def test_two_voices_on_a_telephone_must_be_more_alike():
    def label(added, heard):
        voices = [known("Ann", ANN)._replace(narrow=added)]
        namer = Namer(TranscriptionRequest("a.wav", speakers=True, voices=voices), MODEL, print)
        return namer.label(0, 0, {0: VoicePrint(between(ANN, BO, 0.64), 10, heard)})

    assert [label(0, 1), label(1, 1)] == ["Ann", "Speaker 1"]


def test_names_that_the_request_gives_win():
    voices = [known("Ann", ANN), known("Bo", BO)]
    assert labels([ANN, BO], voices, speaker_names=["Di"]) == ["Di", "Bo"]
    assert labels([CY, ANN], voices, speaker_names=["Ann"]) == ["Ann", "Speaker 2"]


@pytest.mark.parametrize("model", ["cd" * 32, None])
def test_prints_of_another_model_are_not_compared(model):
    label, warning = labels([ANN], [known("Ann", ANN)], model)
    assert (label, warning[:19]) == ("Speaker 1", "can't recognize Ann")


def test_a_speaker_who_has_said_too_little_is_named_later():
    warnings = []
    request = TranscriptionRequest("a.wav", speakers=True, voices=[known("Ann", ANN)])
    namer = Namer(request, MODEL, warnings.append)
    given = [namer.label(0, 5, {5: VoicePrint(ANN, seconds)}) for seconds in (0.5, 9, 12)]
    assert given == ["Speaker 1", "Ann", "Ann"]
    assert warnings == ["Speaker 1 turns out to be Ann, and is called so from here on"]


@pytest.mark.parametrize("flags", [[], ["--offline"]])
def test_the_command_tries_again_for_the_voice_model(here, monkeypatch, flags):
    fetch = mock.Mock(return_value=None)
    monkeypatch.setattr(command, "voice_model_if_any", fetch)
    done = here("transcribe", "-m", "tiny", "--speakers", *flags, THANKS)
    fetch.assert_called_once_with(bool(flags), mock.ANY, retries=True)
    assert done.out == "Speaker 1: Thank you.\n"


def test_a_request_carries_its_voices_but_does_not_show_them():
    request = TranscriptionRequest("a.wav", voices=[KnownVoice("Ann", MODEL, (0.6, 0.8), 9)])
    assert TranscriptionRequest.from_json(request.to_json()) == request
    assert "0.6" not in repr(request)


@pytest.mark.parametrize(
    ("flags", "names", "count"),
    [
        (["--speakers"], (), 1),
        (["--speakers", "--no-voices"], (), 0),
        ([], (), 0),
        (["--rename", "Speaker 2=Bo"], ("", "Speaker 2"), 1),
    ],
)
def test_transcribe_asks_for_the_stored_voices(here, monkeypatch, flags, names, count):
    shutil.copytree(ROOT / "tests/data/voices-1", voices_dir())
    asked = []
    monkeypatch.setattr(
        command._Inputs, "take", lambda _, name, request, paths: asked.append(request)
    )
    here("transcribe", *flags, GARDEN)
    assert (asked[0].speaker_names, len(asked[0].voices)) == (names, count)
