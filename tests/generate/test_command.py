import json
import signal
import sys
from subprocess import PIPE

import pytest
from support.running import CHAT, Process, events, read_until, refusal, run, start

from streamers import GenerationRequest
from streamers.backends.llama import Generator, loading, native
from streamers.backends.llama.native.library import Gpu
from streamers.chat.long_text import cut_to_fit

pytestmark = pytest.mark.usefixtures("gguf")
BOTH_WAYS = pytest.mark.usefixtures("both_ways")  # for whatever passes through a backend
GO = ("generate", "-m", CHAT, "--temp", 0)
FOREVER = (*GO, "--raw", "--no-stdin", "1, 2, 3, 4,")
SHOW = (*GO, "--show-prompt", "-n", 0)
WITH_INSTANT_TIMERS = """
import threading
from streamgen.__main__ import main
timer = threading.Timer
threading.Timer = lambda seconds, *rest: timer(0, *rest)
main()
"""


@BOTH_WAYS
def test_the_answer_alone_then_exit():
    question = "What is the capital of France?"
    for done in (run(*GO, "-n", 7, question), run(*GO, "-n", 7, stdin=question)):
        assert (done.out, done.err) == ("The capital of France is Paris.\n", "")


@BOTH_WAYS
def test_events_join_to_the_answer_and_decode_back():
    done = run(*GO, "-f", "jsonl", "--stats", "-n", 20, "What is the capital of France?")
    first, *texts, end = events(done.out)
    assert first == {"type": "start", "model": CHAT, "input_tokens": 37, "cached_input_tokens": 0}
    assert "".join(event["text"] for event in texts) == end["answer"]
    assert sum(len(event["tokens"]) for event in [*texts, end]) == end["generated_tokens"]
    assert 0 < end["first_text_seconds"] < end["seconds"]
    assert done.err.startswith("37 input · 0 cached")
    assert run("decode-tokens", "--no-special", stdin=done.out).out == end["answer"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_text_comes_first_however_it_was_saved(encoding):
    shown = run(*SHOW, "--system", "Be brief", "Why?", stdin="café\r\ntwo\r\n".encode(encoding)).out
    assert "system\nBe brief<|im_end|>\n<|im_start|>user\ncafé\ntwo\n\nWhy?<|im_end|>" in shown


@BOTH_WAYS
def test_messages(tmp_path, command):
    turns = [
        {"role": "user", "content": "A"},
        {"role": "assistant", "content": [{"type": "text", "text": "B"}]},
    ]
    file = tmp_path / "chat.json"
    for text in (
        json.dumps(turns),
        json.dumps({"messages": turns}),
        "\n".join(map(json.dumps, turns)),
    ):
        file.write_text(text, "utf-8-sig")
        assert (
            "A<|im_end|>\n<|im_start|>assistant\nB<|im_end|>\n<|im_start|>user\nC"
            in command(*SHOW, "--messages", file, "C").out
        )
    file.write_text('[{"role": "user"}]')
    assert "message 1" in command(*GO, "--messages", file, status=1).err


def test_an_open_stdin_is_waited_for_aloud_and_not_dropped():
    program = [sys.executable, "-c", WITH_INSTANT_TIMERS, *map(str, SHOW), "Why?"]
    with Process(program, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        assert "--no-stdin" in read_until(process.stderr, "\n")
        assert b"late\n\nWhy?" in process.communicate(b"late")[0]
    with start(*SHOW, "--no-stdin", "Why?") as process:
        assert process.wait(60) == 0
    assert "was empty" in run(*SHOW, "Why?", stdin="").err


@BOTH_WAYS
def test_seeds(toy, command):
    def story(*flags):
        return command("generate", "-m", toy, "--temp", 1, "-n", 24, "--raw", "Once", *flags).out

    assert len({story() for _ in range(5)}) > 1
    assert story("--seed", 0) == story("--seed", 0)


@BOTH_WAYS
def test_stop_strings_and_variables():
    env = {"STREAMGEN_GENERATE_MODEL": CHAT, "STREAMGEN_GENERATE_TEMPERATURE": "0"}
    assert (
        run("generate", "--raw", "--stop", "zz", "--stop", ", 7", "1, 2, 3, 4,", env=env).out
        == " 5, 6\n"
    )


@BOTH_WAYS
def test_the_context_is_never_cut_unannounced():
    message = refusal(*GO, "--raw", "-c", 64, " word" * 65)
    assert "65 tokens" in message and "64" in message
    assert "--search for a question, or --merge for a summary" in message
    full = run(*FOREVER, "-c", 32, "-f", "jsonl", status=1)
    end = events(full.out)[-1]
    assert (end["finish_reason"], end["input_tokens"] + end["generated_tokens"]) == ("context", 32)
    assert "context" in full.err


@BOTH_WAYS
def test_a_closed_pipe_ends_the_run_silently():
    with start(*FOREVER) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(20), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("flags", [[], ["--each-line"]])
@BOTH_WAYS
def test_a_signal_flushes_and_kills(number, flags):
    with start(*GO, "--raw", "-f", "jsonl", *flags) as process:
        process.stdin.write(b"1, 2, 3, 4,")
        process.stdin.close()
        before = read_until(process.stdout, "6,")
        process.send_signal(number)
        *rest, end = events(before + process.stdout.read().decode())
        assert (process.wait(), process.stderr.read()) == (-number, b"")
    assert end["finish_reason"] == "interrupted"
    assert end["answer"] == "".join(event.get("text", "") for event in rest)


@BOTH_WAYS
def test_each_line_keeps_order_blanks_and_failures():
    lines = b"1, 2, 3,\n\n" + b"word " * 400 + b"\n\xff\na\nb\r\n10, 11, 12,"
    each = (*GO, "--raw", "--each-line", "-n", 6, "-c", 256)
    done = run(*each, stdin=lines, status=1)
    answers = done.out.split("\n")
    assert answers[:4] + answers[6:] == [" 4, 5,", "", "", "", " 13, 1", ""]
    assert "line 3: the prompt has" in done.err and "line 4: the line is not UTF-8" in done.err
    found = events(run(*each, "-f", "jsonl", stdin=lines, status=1).out)
    assert [event["index"] for event in found] == sorted(event["index"] for event in found)
    ends = [event for event in found if event["type"] == "end"]
    assert [end["finish_reason"] for end in ends[:4]] == ["length", "stop", "error", "error"]
    assert [end["input"] for end in ends[4:]] == ["a", "b", "10, 11, 12,"]


@BOTH_WAYS
def test_each_line_answers_while_stdin_is_open_and_escapes_newlines():
    with start(*GO, "--raw", "--each-line", "-n", 4, "1\n\n2\n\n3") as process:
        process.stdin.write(b"4\n")
        assert read_until(process.stdout, "\n").startswith("\\n")
        process.stdin.close()
        assert process.wait(60) == 0


@BOTH_WAYS
def test_split_answers_every_piece(toy):
    text = "".join(f"Boat {number} came home. " for number in range(90))
    flags = ("--split", "-c", 256, "-n", 2, "--show-prompt", "-f", "jsonl")
    found = events(run("generate", "-m", toy, *flags, "Sum up", stdin=text).out)
    pieces = [
        e["text"].split("[user] ")[1].split("\n\nSum up")[0] for e in found if e["type"] == "prompt"
    ]
    assert "".join(pieces) == text and all(piece.endswith("home. ") for piece in pieces)
    assert [e["index"] for e in found if e["type"] == "end"] == list(range(len(pieces))) != [0]


@pytest.mark.parametrize("text", ["x" * 999, "文です。" * 300, "two words " * 99])
def test_pieces_fit_and_lose_nothing(text):
    pieces = list(cut_to_fit(text, lambda piece: len(piece) <= 50))
    assert "".join(pieces) == text
    assert all(40 <= len(piece) <= 50 for piece in pieces[:-1])


@BOTH_WAYS
def test_schemas_and_grammars(tmp_path, command):
    (tmp_path / "g.gbnf").write_text('root ::= "yes" | "no"\r\n', "utf-8-sig")
    assert command(*GO, "--grammar-file", tmp_path / "g.gbnf", "Is snow cold?").out in (
        "yes\n",
        "no\n",
    )
    (tmp_path / "s.json").write_text('{"type": "string", "minLength": 300}')
    assert (
        "cut short by -n 3"
        in command(*GO, "--json-schema", tmp_path / "s.json", "-n", 3, "Hi", status=1).err
    )
    assert (
        "uniqueItems"
        in command(
            *GO, "--json-schema", '{"type": "array", "uniqueItems": true}', "Hi", status=1
        ).err
    )
    assert "schema" in command(*GO, "--json-schema", '{"type": ', "Hi", status=1).err
    (tmp_path / "g.gbnf").write_text("root ::= missing")
    assert "missing" in command(*GO, "--grammar-file", tmp_path / "g.gbnf", "Hi", status=1).err


@BOTH_WAYS
def test_a_damaged_model_gives_the_loaders_reason(gguf, tmp_path):
    with gguf.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(9_000_000))
    assert "corrupted or incomplete" in refusal("generate", "-m", tmp_path / "cut.gguf", "Hi")
    assert "Traceback" in run("generate", "-v", "-m", tmp_path / "cut.gguf", "Hi", status=1).err


def test_a_mistyped_flag_gets_no_traceback():
    assert run("generate", "-v", "--no-such", status=2).err.startswith("streamgen: error: No such")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "no prompt"),
        (["--chunk", "0", "Hi"], "--chunk takes"),
        (["--top-p", 2, "Hi"], "'--top-p': 2"),
        (["--temp", "nan", "Hi"], "finite"),
        (["--stop", "", "Hi"], "--stop can't be empty"),
        (["--each-line", "--split"], "--each-line can't be used with --split"),
        (["--nope"], "--nope"),
    ],
)
def test_wrong_usage(flags, words, command):
    assert words in command(*GO, *flags, status=2).err


@BOTH_WAYS
def test_quiet_and_verbose_give_logs_without_warnings():
    both, verbose = (run(*SHOW, flags, "Hi", stdin="").err for flags in ("-qv", "-v"))
    assert "llama_model_loader" in both and "was empty" not in both and "was empty" in verbose


@BOTH_WAYS
def test_ctrl_c_keeps_the_answers_that_wait_behind_a_long_one():
    flags = ("--raw", "--each-line", "-n", -1, "--stop", "Thursday", "-f", "jsonl")
    with start(*GO, *flags) as process:
        process.stdin.write(b"1, 2, 3, 4,\nMonday, Tuesday,\n")
        before = read_until(process.stdout, "10,")
        process.send_signal(signal.SIGINT)
        ends = events(before + process.stdout.read().decode(), "end")
    assert [end["finish_reason"] for end in ends] == ["interrupted", "stop"]
    assert ends[1]["answer"] == " Wednesday, "


def test_input_that_is_too_large_or_not_text():
    assert "8,000,000" in refusal(*GO, stdin="a" * 8_000_001)
    assert "UTF-8" in refusal(*GO, stdin="café".encode("cp1252"))
    assert "UTF-8" in refusal(*GO, "caf\udce9")


@BOTH_WAYS
def test_devices(monkeypatch):
    absent = "vulkan" if any(gpu.name.startswith("CUDA") for gpu in native.gpus()) else "cuda"
    assert f"make install GPU={absent}" in refusal(*GO, "--device", absent, "Hi")
    cards, built_in = [Gpu("CUDA0", ""), Gpu("CUDA1", "")], [Gpu("Vulkan0", "", integrated=True)]
    monkeypatch.setattr(native, "gpus", lambda: built_in + cards)
    chosen = [loading.choose_gpus(name) for name in ("auto", "cuda", "vulkan", "cpu")]
    assert chosen == [cards, cards, built_in, []]
    monkeypatch.setattr(native, "gpus", lambda: built_in)
    assert loading.choose_gpus("auto") == built_in


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_context_that_does_not_fit_the_gpu(toy, monkeypatch, caplog, device):
    load, make, on_gpu = native.LlamaModel.__init__, native.library.llama.llama_init_from_model, {}

    def pretend(self, path, gpus=(), *rest, **options):
        load(self, path, **options)
        on_gpu[self.pointer] = bool(gpus)

    monkeypatch.setattr(native, "gpus", lambda: [Gpu("CUDA0", "")])
    monkeypatch.setattr(Gpu, "free_bytes", lambda self: 1 << 40)
    monkeypatch.setattr(native.LlamaModel, "__init__", pretend)
    monkeypatch.setattr(
        native.library.llama,
        "llama_init_from_model",
        lambda m, p: None if on_gpu[m] else make(m, p),
    )
    with Generator(toy, device=device) as generator:
        *_, last, end = generator.events(GenerationRequest("1, 2,", raw=True, max_tokens=2))
        if device == "auto":
            assert (end.generated_tokens, generator.device) == (2, "cpu")
            assert "using the CPU" in caplog.text
        else:
            assert "smaller context" in last.message


@BOTH_WAYS
def test_a_model_larger_than_the_memory_is_refused_with_both_figures():
    message = refusal(*GO, "Hi", env={"STREAMGEN_MEMORY_MB": "100"})
    assert "needs 0.14 GB" in message and "is 0.10 GB" in message
