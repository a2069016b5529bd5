"""What is said and decided about GPUs, as far as that can be seen without one. See tests/gpu."""

import os
from types import SimpleNamespace

import pytest
from support.ggufs import WIDTH
from support.running import run

from streamers import StreamersError
from streamers.backends import llama
from streamers.backends.llama import loading
from streamers.backends.llama.loading import MARGIN_BYTES, ContextShape
from streamers.backends.whisper import devices
from streamers.backends.whisper import devices as cuda_memory
from streamgen.hosting import options
from streamgen.hosting.local import ModelSpec
from streamgen.hosting.resident import launch

GB = 10**9


def gpu_with(free):
    return SimpleNamespace(free_bytes=lambda: free)


def test_layers_are_counted_from_the_output_with_their_share_of_the_context(toy, monkeypatch):
    monkeypatch.setattr(loading, "context_bytes", lambda *_: (200_000, 50_000))
    output = 4 * WIDTH * 261  # in float32, with its norm
    layer = 4 * (7 * WIDTH * WIDTH + 2 * WIDTH + 64) + 100_000

    def fit(*room):
        gpus = [gpu_with(MARGIN_BYTES + each) for each in room]
        return loading.layers_that_fit(toy, gpus, ContextShape(256, 2, 256))

    exact = [50_000 + output + blocks * layer for blocks in range(3)]
    assert [fit(size) for size in exact] == [1, 2, 3]
    assert [fit(size - 1) for size in exact] == [0, 1, 2]
    assert fit(exact[1], layer, -MARGIN_BYTES) == 3


@pytest.fixture
def nvidia(cache, tmp_path, monkeypatch):
    """A machine whose driver lists a GPU, with a build that finds none. Gives the notes shown."""
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho NVIDIA T4\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(llama, "gpus", list)

    def notes(terminal=True, quiet=False):
        shown = []
        monkeypatch.setattr(os, "isatty", lambda descriptor: terminal)
        options.mention_unused_gpu(SimpleNamespace(quiet=quiet, note=shown.append))
        return shown

    return notes


def test_an_unused_gpu_is_mentioned_once_and_only_to_a_person(nvidia):
    assert nvidia(terminal=False) == nvidia(quiet=True) == []
    (note,) = nvidia()
    assert "NVIDIA T4" in note and note.endswith("make install GPU=cuda")
    assert nvidia() == []
    assert "can't use your NVIDIA T4" in run("info").out


@pytest.mark.parametrize("why", ["in use", "hidden", "no driver"])
def test_no_gpu_is_mentioned_if_no_build_would_help(nvidia, tmp_path, monkeypatch, why):
    if why == "in use":
        monkeypatch.setattr(llama, "gpus", lambda: [gpu_with(GB)])
    elif why == "hidden":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    else:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho It has failed.\nexit 9\n")
    assert nvidia() == []


def test_whisper_is_not_told_to_install_cublas_when_memory_ran_out():
    for reason in ("CUDA failed with error out of memory", "CUBLAS_STATUS_ALLOC_FAILED"):
        assert "models stop" in devices.remedy("cuda", reason)
    assert "cuBLAS" in devices.remedy("cuda", "Library libcublas.so.12 is not found")
    with pytest.raises(StreamersError, match="only chat models"):
        devices.candidates("vulkan")


def test_whisper_assumes_a_small_gpu_if_the_driver_cannot_be_asked(monkeypatch):
    monkeypatch.setattr(cuda_memory, "_DRIVER", "no-such-driver")
    assert devices.free_memory("cuda") == 4 << 30


def test_only_idle_processes_on_our_full_gpu_are_stopped(tmp_path, monkeypatch):
    stopped = []

    def resident(name, free=GB, busy=False, visible="0,1"):
        return SimpleNamespace(
            address=name,
            spec=ModelSpec("chat", name, name, {"device": "auto"}),
            memory=0,
            process=SimpleNamespace(
                environ=lambda: {"CUDA_VISIBLE_DEVICES": visible}, status=lambda: "sleeping"
            ),
            activity=lambda: SimpleNamespace(busy=busy, seconds_left=9),
            free_gpu_bytes=lambda: free,
            stop=lambda: stopped.append(name),
        )

    loaded = [
        resident("in the way"),
        resident("busy", busy=True),
        resident("on the CPU", free=None),
        resident("on another GPU", visible="2"),
        resident("with room beside it", free=20 * GB),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(launch.addresses, "any_exists", lambda: True)
    monkeypatch.setattr(launch, "residents", lambda: loaded)
    (tmp_path / "encoder.onnx").touch()  # as in Parakeet's folder, which has no model.bin
    launch.make_room(ModelSpec("whisper", "", str(tmp_path), {"device": "cpu"}))
    assert stopped == []
    launch.make_room(ModelSpec("whisper", "", str(tmp_path), {"device": "auto"}))
    assert stopped == ["in the way"]
