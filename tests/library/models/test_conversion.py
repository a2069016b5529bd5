import itertools
import json
from contextlib import closing

import gguf as gguf_files
import numpy as np
import pytest
from support.checkpoints import (
    MIXED,
    architecture_config,
    metaspace_style,
    sentencepiece_style,
    write_llama,
)
from support.running import ROOT, refusal

from streamers import StreamersError
from streamers.backends.llama import Generator, native
from streamers.backends.llama.native import tokenizer as dummy_space
from streamers.backends.models import locate
from streamers.backends.models.convert.llama import ARCHITECTURES
from streamers.backends.models.tokenizer_files import load_vocabulary


def test_the_converted_tokenizer_gives_the_checkpoints_ids(gguf, smol):
    assert (
        load_vocabulary(gguf).encode(MIXED + "<|im_end|>") == smol.encode(MIXED + "<|im_end|>").ids
    )


def test_so_does_a_sharded_sentencepiece_checkpoint(cache, tmp_path):
    with Generator(write_llama(tmp_path / "model", shards=3)) as generator:
        assert generator.encode_prompt(MIXED, raw=True) == sentencepiece_style().encode(MIXED).ids
        assert generator.generate("Hi", max_tokens=3, temperature=0).generated_tokens == 3


@pytest.mark.parametrize("recorded", [True, False], ids=["new", "stored by a release"])
@pytest.mark.parametrize("scheme", ["first", "always", "never", "a Prepend normalizer"])
def test_the_dummy_space_goes_where_the_checkpoint_puts_it(cache, tmp_path, scheme, recorded):
    theirs = sentencepiece_style() if "Prepend" in scheme else metaspace_style(scheme)
    path = locate.chat_model(write_llama(tmp_path / "model", tokenizer=theirs))
    if not recorded:
        key = dummy_space.METADATA_KEY.encode()
        path.write_bytes(path.read_bytes().replace(key, key.upper()))
    ours = load_vocabulary(path)
    parts = ["", "The", " ", " café", "\n", "🦊", "<s>", "</s>", "<plain>"]
    for markers in (True, False):
        theirs.encode_special_tokens = not markers
        for text in map("".join, itertools.product(parts, repeat=3)):
            ids = theirs.encode(text, add_special_tokens=False).ids
            assert ours.encode(text, markers) == ids, text
            for skip in (True, False):
                assert ours.decode(ids, skip) == theirs.decode(ids, skip), text


def test_a_chat_gets_no_space_after_a_marker_under_first(cache, tmp_path):
    theirs = metaspace_style("first")
    expected = theirs.encode("<s>[user] Hi</s>", add_special_tokens=False).ids
    with Generator(write_llama(tmp_path / "model", tokenizer=theirs)) as generator:
        assert generator.encode_prompt("Hi") == expected


def test_rope_scaling_and_sampling_defaults_carry_over(cache, tmp_path):
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    folder = write_llama(
        tmp_path / "m", rope_scaling=rope | {"original_max_position_embeddings": 256}
    )
    (folder / "generation_config.json").write_text(json.dumps({"top_k": 1}))
    path = locate.chat_model(f"{folder}:F16")
    (factors,) = [
        t.data for t in gguf_files.GGUFReader(path).tensors if t.name == "rope_freqs.weight"
    ]
    assert (factors[0], factors[-1]) == (1, 8)
    assert np.all(np.diff(factors) >= 0)
    with Generator(path) as generator:  # with the model's top-k of 1, sampling can't vary
        assert len({generator.generate("Hi", max_tokens=9, seed=s).tokens for s in range(4)}) == 1


def test_a_changed_checkpoint_is_converted_again(cache, tmp_path):
    first = locate.chat_model(write_llama(tmp_path / "model"))
    assert locate.chat_model(f"{tmp_path / 'model'}:q8_0") == first
    assert locate.chat_model(write_llama(tmp_path / "model", template="other")) != first
    assert sorted(file.name for file in first.parent.iterdir()) == [
        "model.gguf",
        "streamgen.json",
        "tokenizer.json",
    ]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "gpt2"}, "'gpt2'.\n.*GGUF"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "yarn.*\n.*GGUF"),
        ({"model_type": "smollm3", "no_rope_layers": [0]}, "without RoPE"),
        ({"model_type": "granitemoehybrid", "layer_types": ["mamba"]}, "Mamba layers"),
        ({"hidden_act": "gelu"}, "gelu"),
    ],
)
def test_what_would_convert_wrongly_is_refused(cache, tmp_path, config, words):
    with pytest.raises(StreamersError, match=words):
        locate.chat_model(write_llama(tmp_path / "model", **config))


def test_a_cut_checkpoint_is_an_error_and_stores_nothing(cache, tmp_path):
    weights = write_llama(tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-999])
    assert "can't convert" in refusal("generate", "-m", weights.parent, "Hi")
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_conversion_gives_the_checkpoints_logits(cache, tmp_path, architecture):
    """data/logits.json has transformers' own, from scripts/reference_logits.py."""
    folder = write_llama(tmp_path / "model", **architecture_config(architecture))
    model = native.LlamaModel(locate.chat_model(f"{folder}:F16"))
    with closing(native.Context(model, 1, 256, 1)) as context:
        context.grow(256)
        context.decode([native.BatchPart(0, 0, list(range(3, 43)), 1)])
        found = np.array(context.logits(39))[:24]
    expected = json.loads((ROOT / "tests/data/logits.json").read_text())[architecture]
    assert np.abs(found - expected).max() < 0.03 * np.std(expected)


def test_a_window_that_llama_cpp_lacks_limits_the_context(cache, tmp_path):
    with Generator(write_llama(tmp_path / "m", model_type="mistral", sliding_window=512)) as model:
        assert model.context_limit == 512
