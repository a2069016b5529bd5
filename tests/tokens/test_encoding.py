import json
import random

import numpy as np
import pytest
from support.checkpoints import MIXED, sentencepiece_style, write_llama
from support.ggufs import write_gguf
from support.running import CHAT, read_until, refusal, run, start
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from streamers.backends.models import Encoder

GO = ("encode-tokens", "-m", CHAT)
HARD = [
    MIXED,
    " " * 300,
    "a" * 701,
    "1234567" * 99,
    "語文" * 300,
    "\r\n\n",
    "<|im_end|>",
    "</s> ",
    "e\u0301",
]


def trained(model, trainer, splitter):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFC(), splitter
    tokenizer.train_from_iterator(HARD[:1] * 3, trainer)
    return tokenizer


@pytest.fixture(scope="module")
def encoders(gguf, whisper_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies")
    made = [
        sentencepiece_style(),
        trained(
            models.WordPiece(unk_token="?"),
            trainers.WordPieceTrainer(special_tokens=["?"]),
            pre_tokenizers.BertPreTokenizer(),
        ),
        trained(
            models.Unigram(),
            trainers.UnigramTrainer(unk_token="?", special_tokens=["?"]),
            pre_tokenizers.Metaspace(prepend_scheme="first"),
        ),
    ]
    for number, tokenizer in enumerate(made):
        tokenizer.save(str(folder / f"{number}.json"))
    return list(
        map(
            Encoder,
            [CHAT, gguf, whisper_folder, write_gguf(folder / "t.gguf"), *folder.glob("*.json")],
        )
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_ids_are_the_whole_texts_wherever_the_reads_fall(encoders, seed):
    choose = random.Random(seed)
    text = "".join(choose.choices(HARD, k=25))
    cuts = [0, *sorted(choose.sample(range(len(text)), 60)), len(text)]
    for encoder in encoders:
        parts = list(encoder.stream(text[a:b] for a, b in zip(cuts, cuts[1:], strict=False)))  # noqa: RUF007
        assert [each for part in parts for each in part] == encoder.encode(text) and len(parts) > 2


@pytest.mark.parametrize("flags", [[], ["-f", "json"], ["--dtype", "uint16"]])
def test_decoding_gives_the_text_back(gguf, smol, flags, tmp_path):
    text = (MIXED + "\r\n<|im_end|>") * 9
    with (tmp_path / "ids").open("wb") as file, start(*GO, *flags, stdout=file) as process:
        process.communicate(text.encode())
    binary = flags if "--dtype" in flags else []
    assert run("decode-tokens", "-m", CHAT, "-i", tmp_path / "ids", *binary).out == text
    assert not binary or np.fromfile(tmp_path / "ids", "<u2").tolist() == smol.encode(text).ids


def test_counts_markers_and_an_open_pipe(gguf, tmp_path):
    (tmp_path / "a").write_text("Hello world", "utf-16")
    done = run(*GO, "--count", "-i", "a", "-i", "gone", "-i", "a", cwd=tmp_path, status=1)
    assert (done.out, "gone" in done.err) == ("2 a\n2 a\n4 total\n", True)
    assert [run(*GO, "--count", *flags, "<|im_end|>").out for flags in ([], ["--no-special"])] == [
        "1\n",
        "7\n",
    ]
    assert "uint8" in refusal(*GO, "--dtype", "uint8", "Hello")
    with start(*GO) as process:
        process.stdin.write(b"Hello world " * 99)
        assert read_until(process.stdout, " 905 ").startswith("19556 905 ")


def test_chat_gives_what_generate_reads_and_fetches_no_weights(gguf, hub):
    shown = run(
        "generate", "-m", gguf, "-n", 0, "--show-prompt", "-f", "jsonl", "Hi"
    ).out.splitlines()[1]
    assert (
        json.loads(run("encode-tokens", "-m", gguf, "--chat", "-f", "json", "Hi").out)
        == json.loads(shown)["tokens"]
    )
    write_llama(hub.root / "acme/tiny")
    ids = run("encode-tokens", "-m", "acme/tiny", "--chat", "Hi").out
    assert run("decode-tokens", "-m", "acme/tiny", stdin=ids).out == "<s> [user] Hi</s>"
    assert sorted(hub.downloads()) == ["tokenizer.json", "tokenizer_config.json"]
