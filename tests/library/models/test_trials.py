"""What is checked of the ONNX engines before they are trusted with a recording."""

import shutil

import pytest
from support.running import ROOT

from streamers import StreamersError
from streamers.backends import hardware, parakeet, whisper
from streamers.backends.models.convert import graph
from streamers.backends.parakeet.model import ParakeetModel


def test_wrong_int8_products_fail_the_trials_of_both_onnx_engines(monkeypatch):
    def halved(weight, quantized=graph.quantized):
        whole, scales = quantized(weight)
        return whole // 2, scales

    monkeypatch.setattr(graph, "quantized", halved)
    trials = [*whisper.self_check(), *parakeet.self_check()]
    failed = [trial.device for trial in trials if not trial.passed]
    assert failed == ["cpu with ONNX Runtime", "cpu"] and trials[0].passed


def test_parakeets_memory_is_that_of_the_files_that_it_loads(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests/data/parakeet-1", tmp_path / "model")
    size = sum(file.stat().st_size for file in [*folder.glob("*.onnx"), *folder.glob("*.weights")])
    (folder / "another.weights").write_bytes(bytes(size))
    monkeypatch.setattr(hardware, "memory", lambda: hardware.Memory(size, size))
    assert ParakeetModel(folder, threads=1).settings.layers == 2
    monkeypatch.setattr(hardware, "memory", lambda: hardware.Memory(size - 1, size))
    with pytest.raises(StreamersError, match="GB of memory"):
        ParakeetModel(folder, threads=1)
