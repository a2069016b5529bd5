"""`generate`, `chat` and tables with `--remote`."""

import pytest
from support.chatting import Chat
from support.mock_server import BREAK, delta, saying
from support.running import refusal, run


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("STREAMGEN_REMOTE_KEY", "sk-very-secret")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    yield
    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"very-secret" in data for data in stored)
    assert not (tmp_path / "cache/models").exists()


def test_a_table_goes_on_after_a_dropped_stream(server, tmp_path):
    def shout(body):
        return saying(body["messages"][0]["content"].upper())

    server.replies = [shout, [delta(content="half an "), BREAK], shout]
    (tmp_path / "in.csv").write_text("word\none\ntwo\nthree\n")
    command = ["generate", "--remote", server.url, "--records", "csv", "--input", "in.csv"]
    command += ["--output-file", "out.csv", "--parallel", "1", "{word}"]
    assert "broke off" in run(*command, status=1).err
    assert not (tmp_path / "out.csv").exists()
    assert "resuming out.csv after 1 " in run(*command).err
    assert (tmp_path / "out.csv").read_text() == "word,answer\none,ONE\ntwo,TWO\nthree,THREE\n"


def test_a_conversation_goes_only_to_a_server_that_was_named_for_it(server, tmp_path):
    chat = Chat(f"--remote {server.url}")
    chat.enter("Hi")
    chat.wait_for("Hello there")
    chat.leave()
    assert f"add: --remote {server.url}" in refusal("generate", "--continue", "And?", status=2)
    default = {"STREAMGEN_GENERATE_REMOTE": server.url}
    assert run("generate", "--continue", "And?", env=default).out == "Hello there\n"
    assert [each["content"] for each in server.requests[1]["messages"]] == [
        "Hi",
        "Hello there",
        "And?",
    ]

    (file,) = (tmp_path / "cache/conversations").glob("*.jsonl")
    record = file.with_suffix(".json")
    record.write_text(record.read_text().replace(f"fox at {server.url}", "acme/local"))
    message = refusal("generate", "--offline", "--conversation", file, "And?", env=default)
    assert "acme/local is not stored" in message
    assert len(server.requests) == 2
