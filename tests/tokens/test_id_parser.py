import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamers import StreamersError
from streamgen.tokens.reader import parse_text, read_ids
from streamgen.tokens.scanner import RowEnd

ONE = [[15, 2048, 7]]
TWO = [[15, 2048], [7, 0]]
FORMS = {
    "15 2048 7": ONE,
    "\n  15,2048, 7,\n": ONE,
    "15\n2048\n\n7\n": ONE,
    "15;2048\t7": ONE,
    "[15, 2048, 7]": ONE,
    "[[15, 2048, 7]]\n": ONE,
    "(15, 2048, 7,)": ONE,
    '["15", "2048", "7"]': ONE,
    '```json\n{"input_ids": ["15", "2048", "7"]}\n```': ONE,
    "[ 15n, 2048n, 7n ]": ONE,
    "[  15 2048\n    7]": ONE,
    "15.0\n2048.\n7.000000000000000000e+00": ONE,
    "array([  15, 2048,    7], shape=(3,), dtype=uint16)\n": ONE,
    "tensor([[  15, 2048,    7]], device='cuda:0', dtype=torch.int32)": ONE,
    "[np.int64(15), np.int64(2048), np.int64(7)]": ONE,
    "[tensor(15, device='cuda:0'), tensor(2048), tensor(7)]": ONE,
    "tf.Tensor([15 2048 7], shape=(3,), dtype=int32)": ONE,
    "{'input_ids': tensor([[15, 2048, 7]]), 'attention_mask': tensor([[1, 1, 1]])}": ONE,
    '{"n": 3, "s": "[1] \\" {", "tokens": ["a", "4"], "ids": [15, 2048, 7], "p": [0.5]}': ONE,
    '{"usage": {"tokens": 3}, "choices": [{"index": 0, "token_ids": [15, 2048, 7]}]}': ONE,
    "input_ids: [15, 2048, 7]\nattention_mask: [1, 1, 1]": ONE,
    "Token IDs: 15 2048 7\nmask = 1 1 1\n": ONE,
    "```csv\nn,token_id\n0,15\n1,2048\n2,7\n```\n": ONE,
    "token_id\n15\n2048\n7\n": ONE,
    'Run 3 export\n\n"ids"\n"15"\n"2048"\n\n7': ONE,
    ",input_ids,attention_mask\n0,15,1\n1,2048,1\n,,\n2,7,1\n": ONE,
    'sep=;\nposition;Token ID;text\n0;15;"a;\nb"\n1;2048;x\n2;7;y\n': ONE,
    '{"type": "start", "input_tokens": 9}\n{"tokens": [15, 2048], "type": "text"}\n'
    '{"type": "end", "tokens": [7]}': ONE,
    "[[15, 2048], [7, 0]]": TWO,
    "[15, 2048]\n[7, 0]\n": TWO,
    "[[  15 2048]\n [   7    0]]": TWO,
    "[tensor([15, 2048]), tensor([7, 0])]": TWO,
    '{"input_ids": [15, 2048], "labels": [-100, 1]}\n{"input_ids": [7, 0]}\n': TWO,
    '[{"tokens": [15, 2048]}, {"tokens": [7, 0]}]': TWO,
    '{"input_ids": [[15, 2048], [7, 0]], "attention_mask": [[1, 1], [1, 0]]}': TWO,
    'text,input_ids\na,"[15, 2048]"\nb,"[7, 0]"\n': TWO,
    " " * 5000 + "15 2048 7": ONE,
    "[[], [-100]]": [[], [-100]],
    "": [],
}
FAULTS = {
    "tensor([1, 2,  ..., 9])": "column 16: '...' at position 2 is an ellipsis",
    "1 2\n3.5": "line 2, column 1: '3.5' at position 2 is a fraction",
    "1 abc": "'abc' at position 1 is not a token id",
    "abc\n": "'abc' at position 0",
    "1.000000000e+99 x": "'x' at position 1",
    "1,024": "thousands separator",
    "id\n1.000": "thousands separator",
    'id\n"1,234"': "thousands separator",
    "[1.2340e+03]": "rounded",
    "[1, 2": "cut off",
    "1, 2]": "closes no bracket",
    '{"text": "a': "quote is not closed",
    '{"attention_mask": [1, 1]}': "Found: attention_mask",
    '{"ids": [1], "input_ids": [2]}': "both 'ids' and 'input_ids'",
    "torch.Size([1, 3])": "does not hold token ids",
    "0    15\n1    16\ndtype: int64\n": "pandas",
    "a,b\n1,2\n": "which column",
    "attention_mask\n1\n1\n": "which column",
    "[" * 300: "limit of 200",
    "9" * 5000: "limit of 4,096",
}


def rows_of(items):
    rows, row = [], []
    for item in items:
        if isinstance(item, RowEnd):
            rows, row = [*rows, row], []
        elif hasattr(item, "__len__"):
            row += map(int, item)
    assert not row
    return rows


def parsed(*blocks, each_line=False):
    return rows_of(parse_text(iter(blocks), "input", each_line))


def from_bytes(data, dtype=None):
    return rows_of(read_ids(io.BufferedReader(io.BytesIO(data)), "input", dtype, False))


@pytest.mark.parametrize("text", FORMS, ids=lambda text: text[:30])
def test_every_form_whole_and_a_character_at_a_time(text):
    assert parsed(text) == parsed(*text) == FORMS[text]


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: text[:30])
def test_what_is_ambiguous_or_cut_is_named(text):
    for blocks in ([text], text):
        with pytest.raises(StreamersError) as raised:
            parsed(*blocks)
        assert FAULTS[text] in str(raised.value)


@settings(max_examples=500)
@given(
    st.sampled_from([*FORMS, *FAULTS])
    | st.lists(
        st.sampled_from([*"0 17,-.[]{}()\n:\"'", "ids", "x", "tensor", "25"]), max_size=14
    ).map("".join),
    st.lists(st.integers(0, 60)),
    st.booleans(),
)
def test_any_split_gives_the_same_result(text, cuts, each_line):
    def outcome(*blocks):
        try:
            return parsed(*blocks, each_line=each_line)
        except StreamersError as error:
            return str(error)

    cuts = [0, *sorted(cuts), len(text) + 60]
    assert outcome(*(text[cuts[i] : cuts[i + 1]] for i in range(len(cuts) - 1))) == outcome(text)


@given(st.lists(st.lists(st.integers(-100, 2**31), min_size=3, max_size=3), min_size=1, max_size=9))
def test_what_python_and_numpy_print(rows):
    for text in (
        repr(rows),
        json.dumps({"ids": rows}, indent=1),
        repr(np.array(rows)),
        str(np.array(rows)),
    ):
        assert parsed(text) == rows


def test_each_line():
    assert parsed("1 2\n\n[3]\n{'ids': [4]}\n5", each_line=True) == [[1, 2], [], [3], [4], [5]]


def test_a_long_line_is_given_as_it_comes():
    items = parse_text(iter(["["] + ["12345, " * 9000] * 10**6), "input", False)
    assert [len(next(items)) for _ in range(3)] == [9000] * 3


def test_a_long_string_is_refused():
    with pytest.raises(StreamersError, match="16,000,000"):
        parsed('{"text": "', *["a" * 10**6] * 10**4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_saved_on_other_systems(encoding, newline):
    assert from_bytes("ids\n15\n2048\n7\n".replace("\n", newline).encode(encoding)) == ONE


def test_binary_forms():
    def saved(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    assert from_bytes(saved(np.array(TWO, ">i4"))) == TWO
    assert from_bytes(np.array(ONE, "<u2").tobytes(), "uint16") == ONE
    for data, dtype, words in (
        (saved(np.ones(3)), None, "float64"),
        (saved(np.array(TWO))[:-1], None, "cut off"),
        (saved(np.asfortranarray(TWO)), None, "Fortran"),
        (b"abc", "uint16", "middle"),
        (np.array(ONE, "<i8").tobytes(), None, "--dtype"),
        (np.array(ONE, "<u2").tobytes(), None, "--dtype"),
        (np.array([15, 16, 17], "<u2").tobytes(), None, "--dtype"),
    ):
        with pytest.raises(StreamersError, match=words):
            from_bytes(data, dtype)


def test_a_csv_files_first_line_of_0_is_not_guessed_to_be_an_id():
    def ids(text, name):
        items = parse_text(iter([text]), name, each_line=False)
        return [each for item in items if not isinstance(item, RowEnd) for each in item]

    with pytest.raises(StreamersError, match="header that pandas gives"):
        ids("0\n15\n2048\n", "ids.csv")
    assert ids("token_id\n0\n15\n", "ids.csv") == ids("0\n15\n", "ids.txt") == [0, 15]
