"""These tests need a GPU or its stand-in, and no network. Run them with scripts/check-gpu."""

import tempfile

import pytest

pytest.register_assert_rewrite("support", "library")

from support.environment import isolate  # noqa: E402

isolate()

from support.ggufs import write_gguf  # noqa: E402
from support.gpus import Ballast, write_heavy_gguf  # noqa: E402

from streamers.backends.llama.loading import choose_gpus  # noqa: E402
from streamgen.hosting.resident.control import stop_all  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def gpus():
    found = choose_gpus("auto")
    if not found:
        pytest.exit("llama.cpp finds no GPU. Build for one, or pass --stand-in.", returncode=1)
    return found


@pytest.fixture(scope="session")
def device(gpus):
    """What a request's `Start` says when it runs on the GPUs."""
    return ", ".join(gpu.name for gpu in gpus)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def toy(tmp_path):
    return write_gguf(tmp_path / "toy.gguf")


@pytest.fixture(scope="session")
def heavy(tmp_path_factory):
    path = write_heavy_gguf(tmp_path_factory.mktemp("heavy") / "heavy.gguf")
    yield path
    path.unlink()


@pytest.fixture
def ballast(gpus):
    if len(gpus) > 1:
        pytest.skip("it fills one GPU. Choose one, as with CUDA_VISIBLE_DEVICES")
    with Ballast(gpus[0]) as held:
        yield held


@pytest.fixture
def resident(cache, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        monkeypatch.setenv("STREAMGEN_KEEP", "1m")
        yield
        stop_all(lambda each: True)
