"""Tables and JSON come out as they came in."""

import json
from pathlib import Path

import pytest

from streamers import text_files

CSV = ("--records", "csv", "{review}")
JSON = ("--records", "jsonl", "{review}")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_the_mark_the_encoding_and_the_line_ends_are_kept(generate, encoding, end):
    given = f'\ufeffname,review{end}Zoë,"café{end}bien"{end}'
    answers = {"café\nbien": "é", "café\rbien": "é"}
    done = generate(*CSV, given=given.encode(encoding), answers=answers)
    written = f'\ufeffname,review,answer{end}Zoë,"café{end}bien",é{end}'
    assert done.out == written
    generate(*CSV, "--output-file", "out", answers=answers)
    assert Path("out").read_bytes() == written.encode(encoding)


@pytest.mark.parametrize(
    ("head", "row", "delimiter"),
    [
        ("review;Preis, netto", "soup;1,50", ";"),
        ("a, b, c;review", "1;soup", ";"),
        ('"Order\nid";review', "1;soup", ";"),
        ('review\t"Order\nid"', "soup\t1", "\t"),
        ("Reviews of May,\n,\nid,Review", "1,soup", ","),
        ("Reviews, May 2024\nid,review", "1,soup", ","),
        ("Exported,2024\nBy,Ann\n\nid,review", "1,soup", ","),
        ("Review\nid;review", "1;soup", ";"),
        ("Reviews of May\nreview", "soup", ","),
        ("sep=|\nA title\nid|review", "1|soup", "|"),
        ("\n\nid, REVIEW ", "1,soup", ","),
        ("Review,review", "other,soup", ","),
    ],
)
def test_the_header_is_found_and_all_above_it_is_kept(generate, head, row, delimiter):
    done = generate(*CSV, given=f"{head}\n{row}\n")
    assert done.out == f"{head}{delimiter}answer\n{row}{delimiter}SOUP\n"


def test_a_space_after_each_delimiter_is_no_part_of_a_cell(generate):
    assert generate(*CSV, given="id, review\n1, a\n").out == "id, review,answer\n1, a,A\n"
    assert generate(*CSV, given="id,review\n1, a\n").asked == [" a"]


def test_a_field_is_found_however_its_name_is_spelled(generate):
    given = 'CAFE\u0301,"Order\r\nid",Größe\r\na,b,c\r\n'
    assert generate("--records", "csv", "{café}{order id}{GRÖSSE}", given=given).asked == ["abc"]
    assert generate(*JSON, given='{"Review": "a"}\n{"REVIEW": "b"}').asked == ["a", "b"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            "id,kind\n1,review\n2,note\n",
            "unknown (for a brace, write {{).\nThe records have: {id}, ",
        ),
        ("A title\nid;text\n1;a\n", "The records have: {id}, {text}"),
        ("Review,REVIEW\na,b\n", "is there twice"),
    ],
)
def test_a_header_without_the_field_is_listed(generate, given, words):
    done = generate(*CSV, given=given, status=2)
    assert words in done.err and done.out == ""


def test_an_open_quote_in_the_header_is_named(generate):
    assert "not closed" in generate(*CSV, given='"id,text\n1,a\n', status=1).err


@pytest.mark.parametrize(
    ("given", "probability"),
    [
        ("price;review\n1,50;a\n", ";0,625"),
        ("id;review\n1;a\n", ";0,625"),
        ("price;review\n1'200.50;a\n", ";0.625"),
        ("day;review\n01.02.2024;a\n", ";0,625"),
        ("price\treview\n1.234,5 €\ta\n", "\t0,625"),
        ('price,review\n"1,50",a\n', ',"0,625"'),
        ('price,review\n"1,500",a\n', ",0.625"),
    ],
)
def test_numbers_get_the_tables_decimal_mark(generate, given, probability):
    assert generate(*CSV, "--choice", "a,b", given=given).out.endswith(f"a{probability}\n")


def test_a_schemas_numbers_get_it_too_and_its_texts_do_not(generate):
    schema = '{"properties": {"n": {"type": "number"}, "s": {"type": "string"}}}'
    answers = {"a": '{"n": -1.5, "s": "2.5"}'}
    done = generate(*CSV, "--json-schema", schema, given="id;review\n1;a\n", answers=answers)
    assert done.out == "id;review;n;s\n1;a;-1,5;2.5\n"


def test_another_encoding_is_named_and_kept(generate):
    given = "id,review\n1,café\n2,tea\n".encode("cp1252")
    done = generate(*CSV, given=given, status=1)
    assert done.data == b"id,review,answer\n1,caf\xe9,\n2,tea,TEA\n" and "--encoding" in done.err
    named = (*CSV, "--encoding", "Windows-1252")
    done = generate(*named, answers={"tea": "茶"})
    assert done.out == "\ufeffid,review,answer\n1,café,CAFÉ\n2,tea,茶\n"
    done = generate(*named, "--output-file", "out", answers={"tea": "茶"}, status=1)
    assert Path("out").read_bytes() == b"id,review,answer\n1,caf\xe9,CAF\xc9\n2,tea,\n"
    assert "record 2: the answer has '茶', which cp1252 lacks" in done.err
    assert generate("--each-line", "--encoding", "latin-1", given=b"caf\xe9\n").out == "CAFÉ\n"
    assert "--encoding" in generate(*CSV, given=b"caf\xe9,review\n", status=1).err
    assert "no encoding 'rot13'" in generate(*CSV, "--encoding", "rot13", status=2).err


def test_a_mark_overrules_the_encoding_given(generate):
    done = generate(*CSV, "--encoding", "cp1252", given="\ufeffreview\né\n")
    assert done.out == "\ufeffreview,answer\né,É\n"


@pytest.mark.parametrize("block", [1, 5, 1000])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_stays_an_array(generate, monkeypatch, indent, block):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", block)
    rows = [{"review": "a]", "n": [1.5, {}]}, 1234.5, {"review": "é"}]
    done = generate(
        *JSON, given=json.dumps(rows, indent=indent, ensure_ascii=False) + "\n", status=1
    )
    rows[0]["answer"], rows[2]["answer"] = "A]", "É"
    assert done.out == json.dumps(rows, indent=indent, ensure_ascii=False) + "\n"
    assert done.err == "streamgen: error: record 2: it is not a JSON object\n"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("[]\n", "[]\n"),
        ('{"review": "a"}\r\n', '{"review": "a", "answer": "A"}\r\n'),
        ('{\n "review": "a"\n}\n' * 2, '{\n "review": "a",\n "answer": "A"\n}\n' * 2),
    ],
)
def test_other_layouts_of_json(generate, given, written):
    assert generate("--records", "json", "{review}", given=given).out == written


@pytest.mark.parametrize(
    ("rest", "words"),
    [("", "cut short"), (', {"review": }]', "record 2"), ("] {}", "goes on after its array")],
)
def test_a_broken_array_is_an_error(generate, rest, words):
    assert words in generate(*JSON, given='[{"review": "a"}' + rest, status=1).err


def test_a_first_record_without_the_field_fails_alone(generate):
    done = generate(*JSON, given='{"id": 1}\n{"review": "a"}\n', status=1)
    assert done.out == '{"id": 1, "answer": ""}\n{"review": "a", "answer": "A"}\n'
    assert "record 1: it has no field 'review'" in done.err
    assert "{id}, {text}" in generate(*JSON, given='{"id": 1}\n{"text": "a"}\n', status=2).err


def test_a_lone_cr_ends_a_line(generate):
    assert generate("--each-line", given="a\rb\nc\r\nd\r").asked == ["a", "b", "c", "d"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1, 7, 1000])
def test_no_row_is_lost_past_the_limit_of_one_line(generate, monkeypatch, ending, block):
    monkeypatch.setattr(text_files, "MAX_CHARACTERS", 50)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", block)
    rows = ['0,"a\nb",', *(f"{number},x," for number in range(40))]
    done = generate(*CSV, given=ending.join(["id,pad,review", *rows]))
    assert done.out == ending.join(["id,pad,review,answer", *(row + "," for row in rows), ""])


def test_a_line_past_the_limit_fails_alone(generate, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_CHARACTERS", 50)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 7)
    done = generate("--each-line", given=f"a\r\n{'x' * 200}\r\nb", status=1)
    assert done.out == "A\n\nB\n" and "line 2: the line is over the limit" in done.err


def test_a_table_with_doubled_crs_is_written_with_crlf(generate):
    done = generate(*CSV, given="id,review\r\r\n1,a\r\r\n2,b\r\r\n")
    assert done.out == "id,review,answer\r\n1,a,A\r\n2,b,B\r\n"
