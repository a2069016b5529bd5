"""A tiny BERT with random weights, and a stand-in for an `Embedder` that knows a few topics."""

import json
import math
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WIDTH, HEADS, POSITIONS = 32, 2, 64
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = [*string.ascii_lowercase, "\u1112", "\u1161", "\u11ab"]  # the last three spell 한
TOKENS = [*SPECIAL, *LETTERS, *(f"##{letter}" for letter in LETTERS), "猫", "."]
LINEAR = ["attention.self.query", "attention.self.key", "attention.self.value"]
LINEAR += ["attention.output.dense", "intermediate.dense", "output.dense"]
LAYER = "encoder.layer.0."
NORMS = ["embeddings.LayerNorm", f"{LAYER}attention.output.LayerNorm", f"{LAYER}output.LayerNorm"]


def write_bert(folder, pooling="mean_tokens", modules=("Transformer", "Pooling", "Normalize")):
    """A letter is a token. The tokenizer is saved as one that cuts and pads, as real ones are."""
    (folder / "1_Pooling").mkdir(parents=True)
    settings = {
        "config.json": {
            "model_type": "bert",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": HEADS,
            "num_hidden_layers": 1,
            "max_position_embeddings": POSITIONS,
            "layer_norm_eps": 1e-12,
            "type_vocab_size": 2,
            "vocab_size": len(TOKENS),
        },
        "modules.json": [{"type": f"sentence_transformers.models.{each}"} for each in modules],
        "1_Pooling/config.json": {
            "pooling_mode_max_tokens": False,
            f"pooling_mode_{pooling}": True,
        },
    }
    for file, content in settings.items():
        (folder / file).write_text(json.dumps(content))
    tokenizer = bert_tokenizer()
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=8)
    tokenizer.save(str(folder / "tokenizer.json"))
    shapes = {
        "embeddings.word_embeddings.weight": (len(TOKENS), WIDTH),
        "embeddings.position_embeddings.weight": (POSITIONS, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
        "pooler.dense.weight": (WIDTH, WIDTH),
    }
    for name in LINEAR:
        shapes |= {f"{LAYER}{name}.weight": (WIDTH, WIDTH), f"{LAYER}{name}.bias": (WIDTH,)}
    for name in NORMS:
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    for name in NORMS:
        weights[f"{name}.weight"] += 1
    save_file(weights, folder / "model.safetensors")
    return folder


def bert_tokenizer():
    vocabulary = {token: token_id for token_id, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def bert_states(folder, text):
    """Each token's last state, worked out from the checkpoint as BERT's paper says."""
    weights = load_file(folder / "model.safetensors")

    def linear(name, x):
        return x @ weights[f"{LAYER}{name}.weight"].T + weights[f"{LAYER}{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    ids = bert_tokenizer().encode(text).ids
    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(NORMS[0], x + weights["embeddings.token_type_embeddings.weight"][0])
    q, k, v = (linear(name, x).reshape(len(ids), HEADS, -1).swapaxes(0, 1) for name in LINEAR[:3])
    attention = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
    attended = (attention / attention.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
    x = norm(NORMS[1], x + linear(LINEAR[3], attended))
    inner = linear(LINEAR[4], x)
    inner = inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
    return norm(NORMS[2], x + linear(LINEAR[5], inner))


class TopicEmbedder:
    """Texts are close if they have words of one topic. It keeps each text that it has `read`."""

    TOPICS = (("dog", "pets", "hund"), ("rent", "cost"), ("boiler", "heating"))
    knows_only_english = True

    def __init__(self, most_words=1000, **options):
        self.most_words = most_words
        self.options = options
        self.read = []

    def fits(self, text):
        return len(text.split()) <= self.most_words

    def embed(self, texts):
        assert all(map(self.fits, texts))
        self.read += texts
        has_topic = [
            [any(word in text.lower() for word in topic) for topic in self.TOPICS] for text in texts
        ]
        vectors = np.array(has_topic, np.float32)
        return vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True))
