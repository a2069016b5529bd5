import numpy as np
import pytest
from support.checkpoints import MIXED
from support.running import CHAT, HARBOUR, events, read_until, refusal, run, start

pytestmark = pytest.mark.usefixtures("gguf")
GO = ("decode-tokens", "-m", CHAT)
HELLO, WORLD = 19556, 905


def test_a_pipe_gets_the_exact_decode_from_any_kind_of_tokenizer(gguf, smol):
    text = MIXED + "\x1b[2J<|im_end|>"
    for model in (CHAT, gguf, gguf.parent, gguf.parent / "tokenizer.json"):
        done = run("decode-tokens", "--tokenizer", model, *smol.encode(text).ids)
        assert (done.out, done.err) == (text, "")
    assert run(*GO, "--no-special", 1, HELLO, 2).out == "Hello"


def test_text_appears_while_the_pipe_is_open():
    with start(*GO) as process:
        process.stdin.write(b"[19556, 905, ")
        assert read_until(process.stdout, " ") == "Hello "
        assert process.communicate(b"17]") == (b"world!", b"")


def test_rows_are_decoded_on_their_own():
    assert run(*GO, stdin=f"[[{HELLO}, 173], [{WORLD}]]").out == "Hello\ufffd\n world\n"
    assert run(*GO, "--each-line", stdin=f"{HELLO}\n\n{WORLD}").out == "Hello\n\n world\n"
    found = events(run(*GO, "-f", "jsonl", stdin=f"[[{HELLO}, {WORLD}], []]").out)
    assert [(e["type"], e["index"], e.get("tokens")) for e in found] == [
        *[("start", 0, None), ("text", 0, [HELLO, WORLD]), ("text", 0, []), ("end", 0, [])],
        *[("start", 1, None), ("end", 1, [])],
    ]


@pytest.mark.parametrize("bad", [49155, -1, 2**40, 10**30, "abc"])
def test_a_bad_id_comes_after_the_text_before_it(bad):
    done = run(*GO, HELLO, WORLD, bad, HELLO, status=1)
    assert done.out == "Hello world"
    assert str(bad) in done.err and "position 2" in done.err and "Traceback" not in done.err


@pytest.mark.parametrize("repeats", [1, 5000])
def test_unknown_ids_can_be_skipped_or_replaced(tmp_path, repeats):
    ids = [-100, -100, HELLO, 99999, WORLD] * repeats
    assert run(*GO, "--unknown", "skip", stdin=str(ids)).out == "Hello world" * repeats
    assert (
        run(*GO, "--unknown", "replace", stdin=str(ids)).out
        == "\ufffd\ufffdHello\ufffd world" * repeats
    )


def test_a_shard_equals_the_tokenizers_decode(tmp_path, smol):
    ids = np.random.default_rng(0).integers(0, 49152, 300_000).astype("<u2")
    np.append(ids, np.uint16(60_000)).tofile(tmp_path / "shard.bin")
    done = run(*GO, "-i", tmp_path / "shard.bin", "--dtype", "uint16", status=1)
    assert done.out == smol.decode(ids.tolist(), skip_special_tokens=False)
    assert "id 60000 at position 300000" in done.err


def test_inspect(smol):
    ids = smol.encode("a\n🦊").ids
    rows = [line.split("\t") for line in run(*GO, "--inspect", *ids).out.splitlines()]
    assert rows[1] == ["1", "198", "Ċ", "0a", "\\n", ""]
    assert rows[-1][3:] == ["8a", "🦊", "(split character)"]
    found = events(run(*GO, "--inspect", "-f", "jsonl", *ids).out)
    assert [each["id"] for each in found] == ids
    assert "".join(each["text"] for each in found) == "a\n🦊"


def test_whisper_ids_become_timed_chunks(whisper_folder, gguf):
    timed = run(
        "decode-tokens", "-m", "tiny", "--timestamps", 50258, 50259, 50364, 2425, 50464, 50257
    )
    assert timed.out == "[00:00.000 --> 00:02.000] Hello\n"
    made = run("transcribe", "-m", "tiny", "-f", "jsonl", HARBOUR).out
    assert (
        run("decode-tokens", "--timestamps", stdin=made).out
        == run("transcribe", "-m", "tiny", "--timestamps", HARBOUR).out
    )
    for model in (CHAT, gguf):
        assert "not Whisper's" in refusal("decode-tokens", "-m", model, "--timestamps", 1)


def test_a_wrong_tokenizer_is_reported_before_input_is_waited_for(tmp_path):
    with start("decode-tokens", "-m", tmp_path / "gone.json") as process:
        assert process.wait(60) == 1
        assert b"gone.json" in process.stderr.read()


def test_mistakes(tmp_path):
    (tmp_path / "ids.txt").write_text("1")
    assert "-i " in refusal(*GO, tmp_path / "ids.txt", status=2)
    assert "--nope" in refusal(*GO, "--nope", status=2)
    assert "gone.txt" in refusal(*GO, "-i", tmp_path / "gone.txt")
    assert "tokenizer.json" in refusal("decode-tokens", "-m", tmp_path / "ids.txt", 1)
