"""Real models are fetched once into .cache/tests. A test that can't have one fails."""

import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support.environment import isolate  # noqa: E402

isolate()
os.environ["STREAMGEN_CACHE_DIR"] = str(Path(__file__).parent.parent / ".cache/tests")
# Background jobs and nohup start with these ignored, which the commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

from support.ggufs import write_gguf  # noqa: E402
from support.hub import Hub  # noqa: E402
from support.running import CHAT  # noqa: E402
from support.terminal import Terminal  # noqa: E402

from streamers.backends.models import locate, voice_fallback  # noqa: E402
from streamers.backends.models.tokenizer_files import load_tokenizer  # noqa: E402
from streamers.backends.whisper import Transcriber  # noqa: E402
from streamgen.hosting.resident.control import stop_all  # noqa: E402

# Speakers are told apart alike on every machine: without the voice model, which tests/large has.
voice_fallback._note_failure()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_terminal_outlives_its_test():
    yield
    while Terminal.opened:
        if (terminal := Terminal.opened.pop()).process.poll() is None:
            terminal.close()


@pytest.fixture(scope="session")
def gguf():
    return locate.chat_model(CHAT)


@pytest.fixture(scope="session")
def whisper_folder():
    return locate.whisper_model("tiny")


@pytest.fixture(scope="module")
def transcriber(whisper_folder):
    with Transcriber(whisper_folder) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def smol(gguf):
    return load_tokenizer(locate.tokenizer_file(CHAT))


@pytest.fixture(scope="session")
def whisper_tokenizer(whisper_folder):
    return load_tokenizer(whisper_folder / "tokenizer.json")


@pytest.fixture
def cache(gguf, whisper_folder, tmp_path, monkeypatch):
    """An empty cache folder, for this process and its children."""
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    """A hub on loopback, for child processes."""
    server = Hub(tmp_path / "hub")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def toy(cache, tmp_path):
    """A model that loads at once, and says nothing that makes sense."""
    return write_gguf(tmp_path / "toy.gguf")


@pytest.fixture
def resident(monkeypatch):
    """Commands keep their models loaded, in processes that end with the test."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        monkeypatch.setenv("STREAMGEN_KEEP", "1m")
        yield Path(folder, f"streamgen-{os.getuid()}")
        stop_all(lambda each: True)


@pytest.fixture(params=["own process", pytest.param("resident", marks=pytest.mark.slow)])
def both_ways(request):
    if request.param == "resident":
        request.getfixturevalue("resident")
