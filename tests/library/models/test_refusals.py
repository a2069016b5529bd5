"""A download that the hub refuses or garbles, or that this machine has no room for."""

import errno
import shutil
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from support.checkpoints import write_llama
from support.ggufs import write_gguf
from support.parakeets import write_parakeet

from streamers import StreamersError
from streamers.backends import hardware, models
from streamers.backends.llama import native
from streamers.backends.llama.native import Gpu
from streamers.backends.models import builder, downloads

REPO = "acme/ggufs"
GATED = {"X-Error-Code": "GatedRepo"}


@pytest.fixture
def weights(hub):
    (hub.root / REPO).mkdir(parents=True)
    return write_gguf(hub.root / REPO / "m-Q8_0.gguf")


@pytest.fixture
def waits(monkeypatch):
    """The pauses that downloads ask for, and do not get."""
    asked = []
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=asked.append, time=lambda: 1000))
    return asked


@pytest.fixture
def set_memory(monkeypatch):
    def set_total(total):
        for module in (hardware, builder):
            monkeypatch.setattr(module, "memory", lambda: hardware.Memory(total, total))

    monkeypatch.setattr(native, "gpus", list)
    return set_total


def set_free_disk(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=free))


def error_of(name, locate=models.chat_model):
    with pytest.raises(StreamersError) as caught:
        locate(name)
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


def fetch_half(hub, weights, status):
    """The connection breaks halfway, and the next request is refused."""
    hub.refuses, hub.hangs_up_after = "GET .*gguf$", weights.stat().st_size // 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(downloads, "_pause_after", lambda _: hub.refusals.append((status, {})))
        assert f"HTTP {status}" in error_of(REPO)
    hub.hangs_up_after = None


@pytest.mark.parametrize("status", [401, 403, 404])
def test_no_refusal_loses_what_has_arrived(hub, weights, status, monkeypatch):
    fetch_half(hub, weights, status)
    hub.refuses, hub.refusals = "GET /api", [(status, {})]
    error_of(REPO)
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        assert "downloads are off" in error_of(REPO)
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()
    assert hub.weight_bytes_sent == weights.stat().st_size


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), MemoryError()])
def test_a_failed_conversion_keeps_the_download_and_nothing_else(hub, cache, error, monkeypatch):
    def fail(*arguments):
        raise error

    write_llama(hub.root / "acme/tiny")
    with monkeypatch.context() as patch:
        patch.setattr(native, "quantize", fail)
        error_of("acme/tiny")
    assert list(cache.rglob("*.gguf")) == []
    assert models.chat_model("acme/tiny").exists()
    assert hub.downloads().count("model.safetensors") == 1


@pytest.mark.parametrize("redirects", [False, True])
@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json"])
def test_a_file_with_another_hash_is_never_used(hub, file, redirects):
    write_llama(hub.root / "acme/tiny")
    hub.garbled, hub.redirects = file, redirects
    assert f"{file} arrived without the hash" in error_of("acme/tiny")
    assert models.stored() == []
    hub.garbled = None
    assert models.chat_model("acme/tiny").exists()


def test_a_part_that_was_damaged_on_disk_is_fetched_afresh(hub, weights, cache):
    fetch_half(hub, weights, 403)
    (part,) = cache.rglob("*.part")
    part.write_bytes(bytes(part.stat().st_size))
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()


@pytest.mark.parametrize("request_", ["GET /api", "HEAD", "GET .*gguf$"])
def test_the_wait_that_the_hub_asks_for_is_kept(hub, weights, waits, request_):
    hub.refuses = request_
    hub.refusals = [(429, {"Retry-After": "40"}), (429, {"RateLimit": '"resolvers";r=0;t=290'})]
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()
    assert waits == [40, 291]


def test_a_wait_may_be_a_date_and_a_limit_that_is_not_used_up_is_none(hub, weights, waits):
    headers = {"Retry-After": formatdate(1020, usegmt=True), "RateLimit": '"api";r=10;t=200'}
    hub.refuses, hub.refusals = "GET .*gguf$", [(503, headers)]
    models.tokenizer(REPO)
    assert waits == [20]


@pytest.mark.parametrize(("seconds", "waited"), [(60, [60, 60]), (3600, [])])
def test_waiting_comes_to_an_end(hub, weights, waits, seconds, waited):
    hub.refusals = [(429, {"Retry-After": seconds})] * 9
    assert f"Run this again in {seconds // 60} min" in error_of(REPO)
    assert waits == waited


@pytest.mark.parametrize(
    ("token", "request_", "status", "headers", "said"),
    [
        ("", "HEAD", 401, GATED, "is gated.\nAsk for access at https://huggingface.co/acme/ggufs"),
        ("hf_a", "HEAD", 403, GATED, "is gated"),
        ("", "GET", 401, {"X-Error-Message": "Invalid username or password."}, "has no model"),
        ("hf_a", "GET", 404, {"X-Error-Code": "RepoNotFound"}, "has no model 'acme/ggufs'"),
        ("", "GET", 404, {"X-Error-Code": "RevisionNotFound"}, "no branch, tag or commit"),
        (
            *("hf_a", "GET", 401),
            {"X-Error-Message": "Invalid credentials in Authorization header"},
            "does not accept your token",
        ),
        ("hf_a", "GET /storage", 401, {}, "localhost says 'Unauthorized'"),
        ("", "HEAD", 403, {"X-Error-Message": "It is disabled."}, "says 'It is disabled.'"),
    ],
)
def test_each_refusal_has_its_own_message(
    hub, weights, monkeypatch, token, request_, status, headers, said
):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.redirects, hub.refuses, hub.refusals = True, request_, [(status, headers)]
    message = error_of(REPO)
    assert said in message and "hf_a" not in message
    assert models.stored() == []


@pytest.mark.parametrize(
    ("gpus", "fits"),
    [
        ([], False),
        ([Gpu("MTL0", "Apple M2")], False),
        ([Gpu("Vulkan0", "Iris", integrated=True)], False),
        ([Gpu("CUDA0", "a card")], True),
    ],
)
def test_only_a_gpu_with_memory_of_its_own_makes_room(
    hub, weights, set_memory, monkeypatch, gpus, fits
):
    set_memory(weights.stat().st_size - 1)
    monkeypatch.setattr(native, "gpus", lambda: gpus)
    monkeypatch.setattr(Gpu, "total_bytes", lambda gpu: 10**9)
    if fits:
        assert models.chat_model(REPO).exists()
    else:
        assert "GB of memory" in error_of(REPO)
        assert hub.downloads() == []


def test_a_checkpoint_is_judged_by_what_it_is_converted_to(hub, set_memory):
    folder = write_llama(hub.root / "acme/tiny", torch_dtype="float32")
    set_memory((folder / "model.safetensors").stat().st_size // 3)
    assert "GB of memory" in error_of("acme/tiny:F16")
    assert hub.weight_bytes_sent == 0
    assert models.chat_model("acme/tiny:Q8_0").exists()


def test_a_speech_model_is_refused_before_its_weights(hub, set_memory, monkeypatch):
    size = (write_parakeet(hub.root / "acme/parakeet") / "model.safetensors").stat().st_size
    set_memory(size // 5)
    assert "GB of memory" in error_of("acme/parakeet", models.speech_model)
    set_memory(size)
    set_free_disk(monkeypatch, size)
    assert "on the disk" in error_of("acme/parakeet", models.speech_model)
    assert (hub.weight_bytes_sent, models.stored()) == (0, [])


def test_the_disk_needs_room_for_a_conversions_copies(hub, monkeypatch):
    size = (write_llama(hub.root / "acme/tiny") / "model.safetensors").stat().st_size
    set_free_disk(monkeypatch, 2 * size)
    assert "on the disk" in error_of("acme/tiny")
    assert hub.weight_bytes_sent == 0
    set_free_disk(monkeypatch, 3 * size)
    assert models.chat_model("acme/tiny").exists()


def test_the_disk_needs_room_only_for_what_is_missing(hub, weights, monkeypatch):
    size = weights.stat().st_size
    fetch_half(hub, weights, 403)
    set_free_disk(monkeypatch, size // 3)
    assert "on the disk" in error_of(REPO)
    set_free_disk(monkeypatch, size * 2 // 3)
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()
    assert hub.weight_bytes_sent == size
