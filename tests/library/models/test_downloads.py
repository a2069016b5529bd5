"""Downloads that stall, break or are stopped, and what a download tells the hub."""

import os
import signal
import subprocess
import sys

import pytest
from support.checkpoints import write_llama
from support.ggufs import write_gguf
from support.running import run, start, wait_for

from streamers import StreamersError
from streamers.backends import models
from streamers.backends.models import downloads

REPO = "acme/ggufs"


@pytest.fixture
def weights(hub):
    """The one file of a repo."""
    (hub.root / REPO).mkdir(parents=True)
    return write_gguf(hub.root / REPO / "m-Q8_0.gguf")


@pytest.fixture
def stalled(hub, weights):
    """A download has stalled halfway, and has been given up."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
        patch.setattr(downloads, "_MAX_FRUITLESS_TRIES", 1)
        hub.stalled = True
        with pytest.raises(StreamersError, match=r"timed out\n.*are kept"):
            models.chat_model(REPO)
        hub.stalled = False


def test_a_stalled_download_ends_and_the_next_goes_on_from_there(hub, weights, stalled):
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()
    assert hub.weight_bytes_sent == weights.stat().st_size


@pytest.mark.parametrize("states_hashes", [True, False])
def test_a_part_of_an_older_commit_is_not_gone_on_from(hub, weights, stalled, states_hashes):
    hub.commit, hub.states_hashes = "1" * 40, states_hashes
    weights.write_bytes(weights.read_bytes()[::-1])
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()


def test_a_commit_that_leaves_the_weights_alone_loses_none_of_them(hub, weights, stalled):
    hub.commit = "1" * 40
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()
    assert hub.weight_bytes_sent == weights.stat().st_size


def test_a_server_that_ignores_ranges_starts_the_file_afresh(hub, weights, stalled):
    hub.takes_ranges = False
    assert models.chat_model(REPO).read_bytes() == weights.read_bytes()


def test_tries_that_get_no_further_come_to_an_end(hub, weights):
    hub.takes_ranges, hub.hangs_up_after = False, 1000
    with pytest.raises(StreamersError, match="can't download"):
        models.chat_model(REPO)
    assert len(hub.downloads()) == 4


def test_a_stalled_vocabulary_ends_too(hub, weights, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
    hub.stalled = True
    with pytest.raises(StreamersError, match="timed out"):
        models.tokenizer(REPO)


def test_progress_is_one_rising_count_though_the_connection_breaks(hub, weights, monkeypatch):
    size, steps = weights.stat().st_size, []
    hub.redirects, hub.hangs_up_after = True, size // 7
    monkeypatch.setattr(downloads, "_MAX_REQUEST_BYTES", size // 3)

    class Progress(models.ModelProgress):
        def on_step(self, label, done=0, total=None):
            if label.startswith("Downloading"):
                steps.append((done, total))

    assert models.chat_model(REPO, progress=Progress()).read_bytes() == weights.read_bytes()
    assert steps == sorted(steps) and steps[0] < steps[-1] == (size, size)


def test_the_token_goes_to_the_hub_and_not_to_its_storage(hub, weights, monkeypatch):
    hub.redirects = True
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    models.chat_model(REPO)
    sent = {(each["Host"].split(":")[0], each["Authorization"]) for each in hub.request_headers}
    assert sent == {("127.0.0.1", "Bearer hf_made_up"), ("localhost", None)}


def test_each_ctrl_c_leaves_the_same_one_part(hub, weights, cache):
    def large_files():
        return [f.name for f in cache.rglob("*") if f.is_file() and f.stat().st_size > 10_000]

    hub.stalled = True
    for _ in range(2):
        hub.halfway.clear()
        with start("models", "pull", REPO) as process:
            assert hub.halfway.wait(60)
            wait_for(large_files)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        assert large_files() == ["m-Q8_0.gguf.part"]
    hub.stalled = False
    run("models", "pull", REPO)
    assert large_files() == ["m-Q8_0.gguf"]


def test_a_repo_cannot_name_a_file_outside_itself(hub, weights):
    index = write_llama(hub.root / "acme/tiny", shards=2) / "model.safetensors.index.json"
    index.write_text('{"weight_map": {"a": "../other.safetensors"}}')
    with pytest.raises(StreamersError, match="outside the repo"):
        models.chat_model("acme/tiny")


def test_a_download_reports_nothing_and_leaves_the_home_and_the_hubs_settings_alone(
    hub, weights, tmp_path
):
    hub.redirects = True
    (home := tmp_path / "home").mkdir()
    program = f"""
import os, sys
from huggingface_hub import constants
from streamers.backends import models
def settings():
    return dict(vars(constants)), [each for each in os.environ.items() if "HF_" in each[0]]
before = settings()
models.chat_model({REPO!r})
assert settings() == before and "hf_xet" not in sys.modules
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HF", "XDG"))}
    env |= {"HOME": str(home), "HF_ENDPOINT": os.environ["HF_ENDPOINT"], "AI_AGENT": "some-tool"}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert list(home.iterdir()) == []
    assert [path for _, path in hub.requests if REPO not in path] == []
    assert {headers["User-Agent"] for headers in hub.request_headers} == {"streamgen"}
