import json
import resource
import shutil
import signal
import stat

import pytest
from support.chatting import Chat
from support.ggufs import TEMPLATE, write_gguf
from support.running import CHAT, GARDEN, ROOT, events, read_until, refusal, run, start
from support.terminal import Terminal


def say(command, model, *arguments):
    flags = ("-t", 1, "--temp", 0, "-n", 30, "-f", "jsonl", "--show-prompt")
    done = command("generate", "-m", model, *flags, *arguments)
    found = events(done.out)
    return found[-1] | {"prompt": found[1]["text"], "err": done.err}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("kind", ["full", "sliding", "hybrid"])
def test_each_turn_reads_only_its_new_tokens(cache, tmp_path, both_ways, kind, command):
    model, file = write_gguf(tmp_path / "toy.gguf", kind), tmp_path / "talk.jsonl"
    ends = [
        say(command, model, "--conversation", file, "--system", "S", f"Question{n}" * 5)
        for n in range(3)
    ]
    assert [end["input_tokens"] - end["cached_input_tokens"] < 72 for end in ends[1:]] == [True] * 2
    assert [line["role"] for line in lines(file)] == ["system", *["user", "assistant"] * 3]
    assert lines(file)[2] == {"role": "assistant", "content": ends[0]["answer"]}
    assert say(command, model, "--messages", file, "More")["prompt"].startswith(ends[2]["prompt"])


def test_a_real_model_remembers(gguf, cache, tmp_path, command):
    file = tmp_path / "talk.jsonl"
    say(command, gguf, "--conversation", file, "The gate code is 4172. Say OK.")
    assert "4172" in say(command, gguf, "--conversation", file, "What is the gate code?")["answer"]


def test_reasoning_is_not_fed_back_and_a_new_system_prompt_replaces(cache, tmp_path, command):
    model, file = (
        write_gguf(tmp_path / "t.gguf", template=TEMPLATE + "<think>"),
        tmp_path / "c.jsonl",
    )
    file.write_text('{"role": "system", "content": "Old"}', "utf-8-sig")
    first = say(
        command, model, "--conversation", file, "--thinking-budget", 5, "--system", "New", "A"
    )
    second = say(command, model, "--conversation", file, "--thinking-budget", 5, "B")
    assert second["prompt"].startswith(
        f"<s>[system] New\n[user] A\n[assistant] {first['answer']}\n[user] B"
    )


def test_an_exchange_is_appended_whole_or_not_at_all(toy, tmp_path):
    file = tmp_path / "talk.jsonl"
    ask = ("generate", "-m", toy, "-t", 1, "-n", 200, "--no-stdin", "--conversation", file)
    writers = [start(*ask, f"Q{n}") for n in range(4)]
    assert [each.communicate()[1] for each in writers] == [b""] * 4
    assert [line["role"] for line in lines(file)] == ["user", "assistant"] * 4
    before = file.read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100,) * 2)

    assert "can't add" in refusal(*ask, "Q", preexec_fn=limit)
    assert file.read_bytes() == before
    file.write_text(json.dumps(lines(file), indent=1))
    assert "JSON Lines" in refusal(*ask, "Q")
    file.write_text('{"role": "user", "content": "A", "format": 3}\n')
    assert "format 3" in refusal(*ask, "Q")


def test_an_interrupted_answer_is_kept_and_marked(gguf, cache, tmp_path):
    file = tmp_path / "talk.jsonl"
    with start(
        "generate",
        "-m",
        gguf,
        "--no-stdin",
        "--conversation",
        file,
        "--grammar-file",
        grammar(tmp_path),
        "Go",
    ) as process:
        shown = read_until(process.stdout, " ")
        process.send_signal(signal.SIGINT)
        shown += process.stdout.read().decode()
    assert lines(file)[1] == {
        "role": "assistant",
        "content": shown.rstrip("\n"),
        "interrupted": True,
    }


def grammar(folder):
    (folder / "endless.gbnf").write_text('root ::= "la " root')
    return folder / "endless.gbnf"


def test_the_oldest_exchanges_go_many_at_once(toy, tmp_path, resident, command):
    file = tmp_path / "talk.jsonl"
    ends = [
        say(command, toy, "-c", 700, "--conversation", file, "--system", "Rule", f"Q{n:02}" * 6)
        for n in range(16)
    ]
    dropping = [end for end in ends if "outgrown" in end["err"]]
    assert len(dropping) > 4 and all(
        end["prompt"].startswith("<s>[system] Rule\n[user] Q") for end in ends
    )
    assert sum(end["input_tokens"] - end["cached_input_tokens"] > 60 for end in dropping) <= 2
    assert len(lines(file)) == 33


def test_continue_goes_on_from_the_last_exchange_by_hand(toy, cache, command):
    say(command, toy, "Scripted")
    assert "no conversation" in command("generate", "--continue", "B", status=1).err
    Terminal("streamgen generate -m toy.gguf -n 3 --system Rule First", cwd=toy.parent).finish()
    Terminal(
        "streamgen generate --continue -n 3 Second", env={"STREAMGEN_GENERATE_MODEL": CHAT}
    ).finish()
    Terminal(
        "streamgen generate --continue -n 3 Secret", env={"STREAMGEN_NO_HISTORY": "1"}
    ).finish()
    prompt = command("generate", "--continue", "-n", 0, "--show-prompt", "Third").out
    assert [line[:11] for line in prompt.splitlines()[:6:2]] == [
        "<s>[system]",
        *["[assistant]"] * 2,
    ]
    assert "First" in prompt and "Second" in prompt and "Secret" not in prompt
    folder = cache / "conversations"
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    (kept,) = folder.glob("*.jsonl")
    assert [line["content"] for line in lines(kept)[1::2]] == ["First", "Second"]


def test_the_first_formats_of_conversations_open(toy, cache, command):
    samples = ROOT / "tests/data/conversations-1"
    shutil.copytree(samples, cache / "conversations")
    for flags in (["--continue"], ["--messages", samples / "talk.jsonl"]):
        assert say(command, toy, *flags, "C")["prompt"].startswith(
            "<s>[system] S\n[user] A\n[assistant] B\n[user] C"
        )


def test_chat_on_a_terminal(gguf, cache, tmp_path, command):
    (tmp_path / "note.txt").write_text("The code is 4172.")
    terminal = Terminal(
        f"exec streamgen chat -m {gguf} --temp 0 -n 12",
        60,
        100,
        {"PROMPT_TOOLKIT_NO_CPR": "1"},
        tmp_path,
    )

    def enter(keys, wanted, count=1):
        terminal.wait_until(lambda: terminal.lines[-1] == ">")
        terminal.type(keys + "\r")
        terminal.wait_until(lambda: terminal.text.count(wanted) >= count)

    enter("/help", "/retry")
    enter("/nope", "there is no /nope")
    enter("/system Be brief.", "prompt is: Be brief.")
    enter("\x1b[200~Two lines:\rWhat is the capital of France?\x1b[201~", "Paris")
    enter("/save talk.jsonl", "Saved")
    enter("/retry", "generated", 2)
    enter("/file note.txt", "goes ahead")
    enter("What is the code?", "generated", 3)
    enter("/clear", "Cleared")
    terminal.wait_until(lambda: terminal.lines[-1] == ">")
    terminal.type("\x04")
    assert terminal.finish().status == 0
    prompt = say(command, gguf, "--messages", tmp_path / "talk.jsonl", "More")["prompt"]
    assert prompt.count("Two lines:\nWhat is") == prompt.count("note.txt\n\nThe code is 4172.") == 1


def test_ctrl_c_stops_the_answer_and_not_the_chat(gguf, cache, tmp_path, both_ways):
    terminal = Terminal(
        f"exec streamgen chat -m {gguf} --grammar-file {grammar(tmp_path)}",
        env={"PROMPT_TOOLKIT_NO_CPR": "1"},
    )
    for _ in range(2):
        terminal.wait_until(lambda: terminal.lines[-1] == ">")
        terminal.type("Go\r")
        terminal.wait_until(
            lambda: "la la" in terminal.text.rpartition("> Go")[2] and "╭" in terminal.text
        )
        terminal.type("\x03")
    terminal.wait_until(lambda: terminal.lines[-1] == ">")
    terminal.process.terminate()
    assert terminal.finish().status == -signal.SIGTERM, terminal.text


def test_files_lead_the_question_and_are_cached(toy, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        (tmp_path / name).write_text(name * 200, "utf-16")
    first, second = (
        say(command, toy, "--file", "a", "--file", "b", each) for each in ("Why?", "How?")
    )
    assert f"File: a\n\n{'a' * 200}\n\nFile: b\n\n{'b' * 200}\n\nWhy?" in first["prompt"]
    assert second["input_tokens"] - second["cached_input_tokens"] < 25
    assert "toy.gguf has NUL" in command("generate", "--file", toy, "Why?", status=1).err
    assert (
        f"streamgen transcribe {GARDEN} |"
        in command("generate", "--file", GARDEN, "Why?", status=1).err
    )


def test_merge_gives_one_answer_after_as_many_rounds_as_it_takes(toy):
    merge = ("generate", "-m", toy, "-t", 1, "--split", "--merge", "-c", 640, "-n", 60, "Sum")
    done = run(*merge, "--stats", stdin="Boats came home. " * 400)
    assert len(done.out) == 61 and "round 2, piece 2" in done.err
    found = run(*merge, "-f", "jsonl", "--choice", "yes", "--choice", "no", stdin="Boats. " * 300)
    assert [end["answer"] in ("yes", "no") for end in events(found.out, "end")] == [True]
    # The toy never ends an answer by itself.
    assert found.err.splitlines() == [
        "streamgen: warning: in round 1, 5 of the 5 answers to merge were cut off at 60 tokens, "
        "so the result may lack their ends. Raise -n"
    ]
    assert "--merge" in refusal("generate", "-m", toy, "-c", 64, "x" * 99)
    assert "no text to split" in run(*merge, stdin="\n", status=1).err


def test_retry_after_a_turn_without_text_asks_that_turn_again(toy, tmp_path):
    chat = Chat(f"-m {toy} -n 3 -c 64 --conversation talk.jsonl", cwd=tmp_path)
    chat.enter(
        "First", "/system " + "x" * 70, "Second", "/retry", "/system Short", "/retry"
    ).leave()
    assert chat.text.count("the prompt has") == 2
    asked = [line for line in lines(tmp_path / "talk.jsonl") if line["role"] == "user"]
    assert asked == [{"role": "user", "content": "First"}, {"role": "user", "content": "Second"}]


def test_chat_falls_back_on_the_variables_of_generate(toy):
    env = {"STREAMGEN_GENERATE_MODEL": str(toy), "STREAMGEN_GENERATE_MAX_TOKENS": "9"}
    chat = Chat(env=env | {"STREAMGEN_CHAT_MAX_TOKENS": "4"}).enter("Hi").leave()
    assert "toy.gguf. /help" in chat.text and "4 generated" in chat.text


def test_a_conversation_can_be_read_back_however_long_it_grows(toy, tmp_path, command):
    file = tmp_path / "talk.jsonl"
    exchanges = [
        [{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": "A"}]
        for n in range(5001)
    ]
    exchanges[0][0]["content"] = "x" * 7_999_999  # so that the file is past the limit of a text
    file.write_text("".join(json.dumps(each) + "\n" for pair in exchanges for each in pair))
    end = say(command, toy, "-c", 256, "--conversation", file, "Last")
    assert "[user] Q5000\n[assistant] A\n[user] Last" in end["prompt"]
    assert "outgrown" in end["err"]
    assert len(lines(file)) == 10_004
