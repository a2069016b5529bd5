"""Whisper's graphs on ONNX Runtime, against CTranslate2, whichever this machine would choose."""

import errno
import itertools
import shutil

import numpy as np
import pytest
from support.checkpoints import write_whisper
from support.running import GARDEN, GERMAN, MARKET
from support.sound import samples_of

from streamers.backends.models import catalog, int8_copy, store, whisper_model
from streamers.backends.models.convert.graph import Graph
from streamers.backends.speech.audio.samples import RATE
from streamers.backends.whisper import graphs, model
from streamers.backends.whisper.graph_search import first_frames
from streamers.backends.whisper.model import WhisperModel


@pytest.fixture(autouse=True)
def _graphs_on_any_machine(monkeypatch):
    monkeypatch.setattr(model, "graphs_are_faster", lambda folder: True)


def load(folder, compute_type=None, threads=1):
    return WhisperModel(folder, ["cpu"], compute_type, threads, workers=1)


@pytest.fixture(scope="module")
def reference(whisper_folder):
    return load(whisper_folder, "float32")


def test_the_encoder_is_near_to_float32(whisper_folder, reference, monkeypatch):
    """Rounding alone gives about 0.08, and a sample in place of all the padding 0.13."""
    ours, sound = load(whisper_folder), samples_of(GERMAN)
    (expected,) = reference.encode([sound])

    def difference():
        (states,) = ours.encode([sound])
        by_row = np.linalg.norm(states - expected, axis=1) / np.linalg.norm(expected, axis=1)
        return np.median(by_row[: len(sound) * 50 // RATE])

    assert difference() < 0.16
    monkeypatch.setattr(graphs, "rows_to_encode", lambda seconds: np.arange(1500))
    assert difference() < 0.1


def test_without_rounding_the_search_scores_as_ctranslate2_does(
    whisper_folder, reference, cache, monkeypatch
):
    """In int8, one unsure word moves a short text's score by 0.03, and differently on each CPU."""
    monkeypatch.setattr(Graph, "linear", Graph.float_linear)
    ours = load(whisper_folder)
    prompt = ours.prompt("en", "transcribe", context="Hello.")
    for audio in (GARDEN, MARKET):
        states = ours.encode([samples_of(audio)])
        (guess,), (theirs,) = (each.decode(states, prompt, 3) for each in (ours, reference))
        assert guess.ids == theirs.ids
        assert guess.scores.avg_logprob == pytest.approx(theirs.scores.avg_logprob, abs=0.001)


@pytest.mark.parametrize("audio", [GARDEN, MARKET])
def test_the_decoder_finds_what_ctranslate2_does(whisper_folder, reference, audio):
    ours, sound = load(whisper_folder), samples_of(audio)
    (states,) = ours.encode([sound])
    assert ours.languages([states])[0]["en"] > 0.9

    prompt = ours.prompt("en", "transcribe", context="Hello.")
    (guess,), (theirs,) = (each.decode([states], prompt, 3) for each in (ours, reference))
    assert guess.ids == theirs.ids
    if graphs.graphs_are_faster(whisper_folder):  # other CPUs round otherwise, and don't use them
        assert guess.scores.avg_logprob == pytest.approx(theirs.scores.avg_logprob, abs=0.03)
    assert guess.scores.no_speech_prob == pytest.approx(theirs.scores.no_speech_prob, abs=0.02)
    times, probabilities = reference.align(states, prompt, theirs, len(sound) / RATE)
    for traced_or_not in (guess, theirs):
        our_times, our_probabilities = ours.align(states, prompt, traced_or_not, len(sound) / RATE)
        assert np.abs(np.subtract(our_times, times)).mean() < 0.06
        assert np.abs(np.subtract(our_probabilities, probabilities)).mean() < 0.1


def test_a_forced_start_a_limit_and_a_ban_on_repeats(whisper_folder):
    ours = load(whisper_folder)
    states = ours.encode([np.tile(samples_of(GARDEN), 2)])
    prompt = ours.prompt("en", "transcribe")
    (whole,) = ours.decode(states, prompt, 2)
    (cut,) = ours.decode(states, prompt + whole.ids[:3], 2, max_tokens=6)
    assert cut.ids == whole.ids[:6]

    def repeats(ids):
        pairs = list(itertools.pairwise(ids))
        return len(set(pairs)) < len(pairs)

    (banned,) = ours.decode(states, prompt, 2, 40, no_repeat_ngram_size=2)
    assert repeats(whole.ids) and not repeats(banned.ids)


def test_threads_change_no_number(whisper_folder):
    def run(threads):
        ours = load(whisper_folder, threads=threads)
        states = ours.encode([samples_of(GARDEN)])
        (guess,) = ours.decode(states, ours.prompt("en", "transcribe"), 2)
        return states[0].tobytes(), guess.ids, guess.scores

    assert run(1) == run(3)


def test_a_sound_costs_the_encoder_only_its_length():
    for seconds in np.arange(0, 30, 0.1):
        rows = graphs.rows_to_encode(seconds)
        heard = round(seconds * 50)
        assert rows[:heard].tolist() == list(range(heard)) and rows[-1] == 1499
        assert np.diff(rows).min() > 0 and len(rows) <= heard + 100


def test_time_warping_finds_each_tokens_frames():
    belonging = np.full((3, 9), -1.0)
    belonging[0, :2] = belonging[1, 2:7] = belonging[2, 7:] = 1
    assert first_frames(belonging) == [0, 2, 7]
    assert first_frames(np.ones((4, 1))) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("baseline", "found", "expected"),
    [
        (["X86_V2"], ["X86_V3"], True),
        (["SSE3"], ["AVX", "AVX2"], True),
        (["X86_V2"], ["X86_V3", "X86_V4"], False),
        (["SSE3"], ["AVX2", "AVX512F"], False),
        (["X86_V2"], [], False),
        (["NEON"], ["ASIMDHP"], False),
    ],
)
def test_the_cpus_features_choose_the_engine(
    whisper_folder, monkeypatch, baseline, found, expected
):
    config = {"SIMD Extensions": {"baseline": baseline, "found": found}}
    monkeypatch.setattr(np, "show_config", lambda mode: config)
    assert graphs.graphs_are_faster(whisper_folder) == expected


def test_stored_progress_keeps_the_name_that_the_second_release_gave_it(
    whisper_folder, monkeypatch
):
    on_graphs = load(whisper_folder).identity
    monkeypatch.setattr(model, "graphs_are_faster", lambda folder: False)
    weights = (whisper_folder / "model.bin").stat()
    released = (str(whisper_folder), weights.st_size, weights.st_mtime_ns, "cpu", None)
    assert on_graphs == load(whisper_folder).identity == released


@pytest.fixture
def toy(whisper_folder, cache, tmp_path):
    return whisper_model(write_whisper(tmp_path / "toy", whisper_folder / "tokenizer.json"))


def states_of(folder):
    return load(folder).encode([samples_of(GARDEN)])[0].tobytes()


def copies():
    return [entry for entry in store.entries() if entry.kind == "int8"]


def test_graphs_are_made_once_mended_and_removed_with_their_model(toy, monkeypatch):
    states = states_of(toy)
    (copy,) = copies()
    for name in ("encoder.weights", "decoder.onnx", "streamgen.json"):
        file = copy.folder / name
        file.write_bytes(bytes(file.stat().st_size))
        assert states_of(toy) == states
    monkeypatch.setattr(int8_copy, "_write_graphs", None)
    assert states_of(toy) == states and copies() == [copy]
    catalog.remove(copy.name)
    assert store.entries() == []


def test_outdated_graphs_make_way(toy, tmp_path, monkeypatch):
    own = shutil.copytree(toy, tmp_path / "own")
    before = sorted(own.iterdir())
    assert states_of(own) == states_of(toy)
    assert sorted(own.iterdir()) == before and len(old := copies()) == 2
    shutil.rmtree(own)
    monkeypatch.setattr(int8_copy, "_GRAPHS_VERSION", 99)
    load(toy)
    (new,) = copies()
    assert new not in old


def test_without_room_for_graphs(toy, monkeypatch, caplog):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    states = states_of(toy)
    store.remove(*copies())
    monkeypatch.setattr(store, "write_manifest", full)
    assert states_of(toy) == states and copies() == []
    monkeypatch.setattr(int8_copy, "_write_graphs", full)
    assert len(states_of(toy)) == len(states) and "slower engine" in caplog.text
