import csv
import io
import json
import signal

import pytest
from support.ggufs import write_gguf
from support.running import events, read_until, run, start

TABLE = 'id,text\n007,"two\nlines, ""quoted"""\n8,café\n'


@pytest.fixture
def label(toy, tmp_path):
    (tmp_path / "g.gbnf").write_text('root ::= "=1+1"')
    return ("generate", "-m", toy, "--grammar-file", tmp_path / "g.gbnf", "--records")


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_every_field_is_unchanged_and_a_formula_stays_text(label, encoding, ending):
    done = run(*label, "csv", "Label {text}", stdin=TABLE.replace("\n", ending).encode(encoding))
    assert list(csv.reader(io.StringIO(done.out, newline=""))) == [
        ["id" if encoding == "utf-8" else "\ufeffid", "text", "answer"],
        ["007", f'two{ending}lines, "quoted"', "'=1+1"],
        ["8", "café", "'=1+1"],
    ]


@pytest.mark.parametrize(
    ("kind", "given", "written"),
    [
        ("csv", "sep=;\nid;text\n1;a,b\n\n;\n2\n", "sep=;\nid;text;to\n1;a,b;'=1+1\n;;\n2;;\n"),
        (
            "tsv",
            'text\tn\n"\t1\n5" nail\t2\n"a\nb"\t3\n',
            'text\tn\tto\n"\t1\t!\n5" nail\t2\t!\n"a\nb"\t3\t!\n',
        ),
        ("csv", 'id,text\r1,"a\nb"\r2,c\r', 'id,text,to\r1,"a\nb",!\r2,c,!\r'),
        ("jsonl", '{"text": [1], "n": 1.50 }\n\n', '{"text": [1], "n": 1.50, "to": "=1+1"}\n'),
    ],
)
def test_as_programs_save_them(generate, kind, given, written):
    done = generate("--records", kind, "--into", "to", "{text}", given=given, says="=1+1")
    assert done.out == written.replace("!", "'=1+1")


def test_the_prompt_is_filled_once_and_its_lead_is_shared(toy):
    flags = (
        "--records",
        "jsonl",
        "-n",
        1,
        "--show-prompt",
        "-f",
        "jsonl",
        "{{x}}" + "y" * 99 + "{a}|{b}",
    )
    found = events(
        run(
            "generate", "-m", toy, *flags, stdin='{"a": "{b}", "b": null}\n{"a": 1, "b": "c"}\n'
        ).out
    )
    assert [e["text"].split("y")[-1].split("\n")[0] for e in found if e["type"] == "prompt"] == [
        "{b}|",
        "1|c",
    ]
    assert max(end["cached_input_tokens"] for end in found if end["type"] == "end") > 100


def test_schemas_and_choices_become_fields(toy):
    write_gguf(toy, allowed=[*range(32, 127), 256])  # the last is its space
    go, schema = (
        ("generate", "-m", toy, "{text}", "--records"),
        {"n": {"const": -3}, "tags": {"const": ["a"]}},
    )
    schema = json.dumps(
        {
            "properties": schema,
            "required": [*schema],
            "type": "object",
            "additionalProperties": False,
        }
    )
    assert (
        run(*go, "csv", "--json-schema", schema, stdin="text\nx\n").out
        == 'text,n,tags\nx,-3,"[""a""]"\n'
    )
    (row,) = events(run(*go, "jsonl", "--json-schema", schema, stdin='{"text": "x"}').out)
    assert row == {"text": "x", "answer": {"n": -3, "tags": ["a"]}}
    (row,) = events(run(*go, "jsonl", "--choice", "a", "--choice", "b", stdin='{"text": "x"}').out)
    assert row["answer"] in "ab" and 0.5 <= row["probability"] < 1


def test_a_failed_row_keeps_its_fields(label):
    table = f'id,text\n1,{"x" * 99}\n2,a,b\n3,c,""\n'
    done = run(*label, "csv", "-c", 64, "{text}", stdin=table, status=1)
    assert done.out.splitlines()[1:] == [f"1,{'x' * 99},", "2,a,,b", "3,c,'=1+1"]
    assert "record 1: the prompt has" in done.err and "record 2: it has more cells" in done.err


def test_rows_come_while_stdin_is_open(label):
    with start(*label, "csv", "{text}") as process:
        process.stdin.write(b"text\na\n")
        assert read_until(process.stdout, "1\n") == "text,answer\na,'=1+1\n"


@pytest.mark.parametrize(
    ("prompt", "given", "status", "words"),
    [
        ("{txet}", TABLE, 2, "{id}, {text}"),
        ("{answer}", "answer\n", 2, "--into"),
        ("{text}", 'text\n"a\nb\n', 1, "not closed"),
        ("{text}", "café,text\n".encode("cp1252"), 1, "UTF-8"),
        ("{text}", 'id,text\n1,"a\n2,b\n3,"c"\n', 1, "'1,\"a'"),
    ],
)
def test_mistakes(generate, prompt, given, status, words):
    err = generate("--records", "csv", prompt, given=given, status=status).err
    assert err.startswith("streamgen: error: ") and err.count("\n") <= 2 and words in err


def test_a_later_record_keeps_its_own_answer(generate):
    given = '{"text": "a"}\n{"text": "b", "answer": "gold"}\n'
    done = generate("--records", "jsonl", "{text}", given=given, status=1)
    assert [row["answer"] for row in events(done.out)] == ["A", "gold"] and "--into" in done.err


def test_a_table_gets_only_the_keys_that_have_columns(gguf):
    schema = '{"properties": {"zzz": {"enum": [1]}}, "required": ["zzz"]}'
    flags = ("--records", "csv", "--temp", 0, "-n", 9, "--json-schema", schema, "--into", "to")
    done = run(
        "generate", "-m", gguf, *flags, "Give name and age: {text}", stdin="text\nBob is 3\n"
    )
    assert done.out == "text,to_zzz\nBob is 3,1\n"


def test_one_bad_byte_fails_only_its_row_which_comes_out_as_it_came(label):
    given = b"id,text\n1,soup\n2,caf\xe9\n3,a\0b\n4,staff\n"
    with start(*label, "csv", "{text}") as process:
        out, err = process.communicate(given)
    assert out == b"id,text,answer\n1,soup,'=1+1\n2,caf\xe9,\n3,a\0b,\n4,staff,'=1+1\n"
    assert b"record 2: it is not UTF-8" in err and b"record 3: it has NUL" in err
    assert process.returncode == 1


@pytest.mark.parametrize("flags", [["--records", "csv", "{text}"], ["--each-line"]])
def test_ctrl_c_writes_no_row_that_was_not_answered(toy, flags):
    with start("generate", "-m", toy, "-n", -1, *flags) as process:
        blank = "text,n\n,0\n" if "csv" in flags else "\n"
        process.stdin.write((blank + "endless,1\n" * 20).encode())
        before = read_until(process.stdout, ",0,\n" if "csv" in flags else "\n")
        process.send_signal(signal.SIGINT)
        assert before + process.stdout.read().decode() == blank.replace("n\n,0", "n,answer\n,0,")
        assert process.wait() == -signal.SIGINT


@pytest.mark.parametrize(
    ("flags", "where"), [(["--records", "csv", "{text}"], "record"), (["--each-line"], "line")]
)
def test_an_answer_cut_by_a_limit_that_nobody_gave_fails(toy, flags, where):
    unasked = run("generate", "-m", toy, *flags, stdin="text\nsoup\n", status=1)
    assert f"error: {where} 1: the answer had not ended after 256 tokens. Raise -n" in unasked.err
    assert run("generate", "-m", toy, "-n", 5, *flags, stdin="text\nsoup\n").err == ""


def test_one_choice_with_commas_is_a_list_and_one_without_is_told(toy):
    ask = ("generate", "-m", toy, "-f", "jsonl", "Well?", "--choice")
    assert list(events(run(*ask, "yes, no").out)[-1]["choices"]) == ["yes", "no"]
    assert list(events(run(*ask, "a,b", "--choice", "c").out)[-1]["choices"]) == ["a,b", "c"]
    assert "'yes/no' is the only choice" in run(*ask, "yes/no").err
