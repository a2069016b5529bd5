"""What each record is asked with a list of fields, and how empty ones are written."""

import json
from pathlib import Path

import pytest

CUE = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n"


@pytest.mark.parametrize(
    ("flags", "given", "quotable"),
    [
        (["--each-line", "Who?"], "Ada\n", ("Ada",)),
        (["--records", "csv", "Who? {a} or {B}"], "a,b,c\nAda,Ben,Cyd\n", ("Ada", "Ben")),
        (["--records", "jsonl", "Who? {a}"], '{"a": 7, "b": "Ben"}', ("7",)),
        (["--records", "srt", "{before} {text}"], CUE.format("Ada") + CUE.format("Ben"), ("Ben",)),
    ],
)
def test_a_record_can_quote_only_its_own_text(generate, flags, given, quotable):
    done = generate(*flags, "--json-schema", "who quote", given=given, says='{"who": null}')
    assert done.requests[-1].quotable == quotable


def test_null_is_an_empty_cell_and_stays_null_in_json(generate):
    answer = '{"shop": null, "days": 0, "open": null}'
    flags = ("--json-schema", "shop, days int, open bool", "{text}")
    table = generate("--records", "csv", *flags, given="text\nx\n", says=answer)
    assert table.out == "text,shop,days,open\nx,,0,\n"
    objects = generate("--records", "jsonl", *flags, given='{"text": "x"}\n', says=answer)
    assert json.loads(objects.out)["answer"] == json.loads(answer)


def test_a_row_is_sampled_only_if_that_is_asked_for(generate):
    for flags, temperature in [([], 0), (["--temp", 1], 1), (["--top-k", 5], None)]:
        (request,) = generate("--each-line", *flags, "Hi", given="x\n").requests
        assert request.temperature == temperature


def test_a_job_from_when_all_fields_were_required_says_how_to_go_on(generate):
    job = ("--records", "jsonl", "--output-file", "out", "{text}", "--json-schema")
    required = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}
    required |= {"required": ["a", "b"], "additionalProperties": False}
    given, says = '{"text": "x"}\n{"text": "y"}\n', '{"a": "", "b": 1}'
    generate(*job, json.dumps(required), given=given, says=says, stops_at="y", status=1)
    progress = Path("out.progress")
    progress.write_text(progress.read_text().replace(', "asked_to_think": false', ""))
    assert "put ! after each name" in generate(*job, "a, b int", status=1).err
    assert generate(*job, "a!, b! int", says=says).asked == ["y"]
