"""Ids as logs and other programs print them. No number is taken or passed over on a guess."""

import gzip
import io

import numpy as np
import pytest
from support.running import CHAT, run

from streamers import StreamersError
from streamgen.tokens.reader import parse_text, read_ids
from streamgen.tokens.scanner import RowEnd

VLLM = (
    "INFO 01-05 12:00:01 logger.py:37] Received request 7: prompt: 'Hi [1]', params: "
    "SamplingParams(n=1, stop_token_ids=[], max_tokens=16), prompt_token_ids: [15, 2048], x: 1.\n"
    "INFO 01-05 12:00:02 metrics.py:351] Avg throughput: 3.1 tokens/s, Running: 1 reqs\n"
    "RequestOutput(request_id=7, outputs=[CompletionOutput(index=0, text=' a', "
    "token_ids=(7, 9), cumulative_logprob=-0.5)])\n"
)
READ = [
    (VLLM, "prompt_token_ids", [[15, 2048]]),
    (VLLM, "token_ids", [[7, 9]]),
    ('{"input_ids": [1, 15, 7], "labels": [-100, 15, 7]}', "labels", [[15, 7]]),
    ('{"model": "a", "done": true, "context": [15, 7], "eval_count": 9}', None, [[15, 7]]),
    ('{"response": "a"}\n{"done": true, "context": [15, 7]}\n', "context", [[15, 7]]),
    ("2024-01-05 12:00:01 ids=[15, 7]\n2024-01-05 12:00:02 ids=[9]\n", None, [[15, 7], [9]]),
    ("12:00:01 out=tensor([[15,\n    7]], device='cuda:0') in 5 ms\n", None, [[15, 7]]),
    ("[ 'Hello':19556, ' world':905 ]", None, [[19556, 905]]),
    ("tokens: [ '[':75, ''':23, ', ':9 ]", None, [[75, 23, 9]]),
    ("BigInt64Array(2) [ 19556n, 905n ]", None, [[19556, 905]]),
    (",0\n0,15\n1,2048\n", None, [[15, 2048]]),
    ("prompt: 1 2 3\n", None, [[1, 2, 3]]),
    ("id,token\n0,15\n1,2048\n", "token", [[15, 2048]]),
    ('piece\ttoken_id\na\t15\n"\t18\nb\t7\n', None, [[15, 18, 7]]),
    ("# made by a script, 2024\n15 7\n", None, [[15, 7]]),
    ('text,input_ids\n"x = [1, 2]","[15, 7]"\n', None, [[15, 7]]),
    ('text,input_ids\n"x = [1, 2]","[15, 7]"\n', "input_ids", [[15, 7]]),
    ('input_ids,labels\n"[15, 7]","[-100, 7]"\n', "labels", [[7]]),
    ('{"prompt": "set ids = [1, 2]", "ids": [15, 7]}', "ids", [[15, 7]]),
    ('{"level": "info", "message": "sent ids=[15, 7]"}', "ids", [[15, 7]]),
    ('{"ids": "[15, 7]"}\n{"ids": [9]}', "ids", [[15, 7], [9]]),
    ('{"tokens": [15, 7], "usage": {"tokens": 2}}', "tokens", [[15, 7]]),
    ("12:00 tokens=[15,7]\n12:01 done, tokens: 2\n", None, [[15, 7]]),
    ("12:00 id=15 p=0.5\n12:01 id=7 p=0.1\n", "id", [[15], [7]]),
    ("a ids:\t15\t7\nb ids=15;7\nc ids: 15 7.\nd ids=15 7.0\n", "ids", [[15, 7]] * 4),
    ("a ids=array('i', [15, 7]) b", "ids", [[15, 7]]),
    ("ids=[]int{15, 7}", "ids", [[15, 7]]),
    ("12:00 ids=[15] [42] done\nout: ids=Uint32Array(2) [ 7, 9 ]", "ids", [[15], [7, 9]]),
    ("\x1b[32mINFO\x1b[0m ids=\x1b[1m[15, 7]\x1b[0m", "ids", [[15, 7]]),
    ("input_ids: torch.Size([1, 2])\ninput_ids: tensor([[15, 7]])", "input_ids", [[15, 7]]),
]
REFUSED = [
    ('{"text": "nums = [1, 2, 3]"}', None, "no list of ids"),
    ("a ids=15, 7, ..., 9", None, "ellipsis"),
    ("ids: 15 7 12 ms", "ids", "where the ids end"),
    ("a tokens: 2\nb tokens=[15, 7]", "tokens", "lone numbers"),
    ("[1] 19556   905", None, "R's printout"),
    (VLLM, None, "prompt_token_ids, token_ids"),
    (VLLM, "nothing", "no ids under 'nothing'"),
    ("prompt: 1 2 3\n4 5 6\n", None, "--key"),
    ("id,token\n0,15\n1,2048\n", None, "--key"),
    ('[{"ids": [1]}, {"text": "a"}, {"ids": [2]}]', None, "no list of ids"),
    ("19\xa0556", None, "thousands separator"),
    ("ids=[1, 2, ..., 9] at 12:00", "ids", "ellipsis"),
    ("12:00 ids=[1,\n  2.5]", "ids", "line 2, column 3: '2.5'"),
    ("12:00 ids=[1,\n  2", "ids", "cut off"),
    ('ids\n"' + "1" * 17_000_000, None, "limit"),
    (gzip.compress(b"1 2 3"), None, "gzip -dc"),
    ("1 2".encode("utf-16")[:-1], None, "UTF-16"),
]


def rows(given, key=None, each_line=False):
    data, found = given.encode() if isinstance(given, str) else given, [[]]
    for item in read_ids(io.BufferedReader(io.BytesIO(data)), "input", None, each_line, key):
        if isinstance(item, RowEnd):
            found.append([])
        else:
            found[-1] += map(int, item)
    assert found.pop() == []
    return found


@pytest.mark.parametrize(("text", "key", "expected"), READ, ids=range(len(READ)))
def test_what_is_read(text, key, expected):
    assert rows(text, key) == expected


@pytest.mark.parametrize(("text", "key", "words"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_refused(text, key, words):
    with pytest.raises(StreamersError, match=words):
        rows(text, key)


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", " ", "|"])
@pytest.mark.parametrize("first", [0, 1, 500])
@pytest.mark.parametrize("header", ["id tok", "ID value", "id x", "Id Token", "n tok", "id "])
def test_row_numbers_are_never_taken_for_ids(header, first, delimiter):
    lines = [header, *(f"{first + n} {token}" for n, token in enumerate([15, 2048, 7]))]
    with pytest.raises(StreamersError, match=r"--key|separator|not a token id"):
        rows("\n".join(lines).replace(" ", delimiter) + "\n")


@pytest.mark.parametrize(
    "text",
    [
        "id\ttok\n0\t15\n",
        "id\ttok\n3\t15\n9\t7\n",
        'id,out\n1,"[15, 7]"\n2,"[9]"\n',
        "id,token\n0,15\n1,\n",
        "ids,tok\n0,15\n1,2048\n2,7\n",
        "id,text\n1,a\n2,b\n3,c\n",
        "0\t15\n1\t2048\n2\t7",
        "     1\t15 7\n     2\t9\n     3\t8 8\n",
        ",0,1\n0,15,7\n1,9,8\n2,5,5\n",
    ],
)
def test_other_tables_with_row_numbers(text):
    with pytest.raises(StreamersError, match=r"row numbers|hold numbers"):
        rows(text)


def test_ids_that_only_look_like_row_numbers():
    assert rows("id\ttok\n0\t15\n1\t7\n", "tok") == [[15, 7]]
    assert rows("id\ttok\n0\t15\n1\t7\n", "id") == [[0, 1]]
    assert rows("id,count\n1,5\n2,5\n905,1\n") == [[1, 2, 905]]
    assert rows("id,token\n33,1\n905,world\n") == [[33, 905]]
    assert rows("token_id,count\n0,5\n1,5\n2,1\n") == rows("0\n1\n2\n") == [[0, 1, 2]]
    assert rows("1 15\n1 7\n1 9\n", each_line=True) == [[1, 15], [1, 7], [1, 9]]
    assert rows("[0, 15]\n[1, 7]\n[2, 9]\n") == [[0, 15], [1, 7], [2, 9]]


def test_a_tables_first_id_does_not_wait_for_the_second():
    blocks = iter(["piece,token_id\na,15\n", "b,7\n"])
    assert next(parse_text(blocks, "input", False)) == [15]
    assert list(blocks) == ["b,7\n"]


def test_rows_never_shift():
    assert rows("n,ids\na,15\nb,\nc,7\n", each_line=True) == [[15], [], [7]]
    assert rows("a ids=[1]\nnothing\nb ids=[2]\n", "ids", each_line=True) == [[1], [], [2]]


def test_every_array_of_a_file_is_read():
    file = io.BytesIO()
    for array in ([15, 7], [9]):
        np.save(file, np.array(array))
    assert rows(file.getvalue()) == [[15, 7], [9]]


def test_the_command_takes_a_key(gguf):
    log = "12:00:01 took 5 ms, in=[19556] out=[905, 17]\n"
    assert run("decode-tokens", "-m", CHAT, "--key", "out", stdin=log).out == " world!"
