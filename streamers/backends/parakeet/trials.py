"""Checks that ONNX Runtime computes Parakeet's graphs in int8 as it does in float32."""

import tempfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from tokenizers import Tokenizer, models

from ..hardware import usable_cores
from ..models.convert.graph import Graph
from ..models.convert.parakeet import convert_parakeet
from ..speech.audio.samples import RATE
from ..trial import Trial, compare
from .model import ParakeetModel

_WIDTH, _HEADS, _CHANNELS, _BANDS = 64, 2, 8, 128
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_DURATIONS = [0, 1, 2]
_SCORES = len(_LETTERS) + 1 + len(_DURATIONS)
_CONFIG = {
    "encoder_config": {
        "hidden_size": _WIDTH,
        "num_attention_heads": _HEADS,
        "num_hidden_layers": 1,
        "num_mel_bins": _BANDS,
        "subsampling_conv_channels": _CHANNELS,
    },
    "num_decoder_layers": 1,
    "decoder_hidden_size": _WIDTH,
    "blank_token_id": len(_LETTERS),
    "durations": _DURATIONS,
}
_SHAPES = {
    "subsampling.linear": (_WIDTH, _CHANNELS * _BANDS // 8),
    "subsampling.layers.3": (_CHANNELS, _CHANNELS, 1, 1),
    "subsampling.layers.6": (_CHANNELS, _CHANNELS, 1, 1),
    "subsampling": (_CHANNELS, 1, 3, 3),
    "norm": (_WIDTH,),
    "pointwise_conv1": (2 * _WIDTH, _WIDTH, 1),
    "pointwise_conv2": (_WIDTH, _WIDTH, 1),
    "depthwise_conv": (_WIDTH, 1, 9),
    "lstm": (4 * _WIDTH, _WIDTH),
    "joint": (_SCORES, _WIDTH),
    "": (_WIDTH, _WIDTH),
}
"""A layer's weight has the shape of the first of these that its name contains."""


class _RandomCheckpoint:
    """Stands in for a checkpoint, and makes up each tensor from its name."""

    config = _CONFIG
    shapes: ClassVar[list[str]] = []

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        vocabulary = {letter: token_id for token_id, letter in enumerate(_LETTERS)}
        Tokenizer(models.BPE(vocabulary, [])).save(str(folder / "tokenizer.json"))

    def __getitem__(self, name: str) -> Any:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        shape = next(shape for part, shape in _SHAPES.items() if part in name)
        if "bias" in name:
            return random.normal(0, 0.1, shape[0])
        if len(shape) == 1:
            return random.uniform(0.5, 1.5, shape)
        return random.normal(0, np.prod(shape[1:]) ** -0.5, shape)


class _FloatGraph(Graph):
    """A graph in which nothing is rounded."""

    linear = Graph.float_linear


def self_check() -> list[Trial]:
    """Run a model of random weights in int8, and compare with float32."""
    expected = _run(_FloatGraph)
    return [compare("cpu", partial(_run, Graph), expected)]


def _run(graph_class: type[Graph]) -> Any:
    """The scores of each frame's token, which have passed through all three graphs."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        checkpoint: Any = _RandomCheckpoint(Path(temporary))
        folder = Path(temporary, "graphs")
        folder.mkdir()
        convert_parakeet(checkpoint, folder, graph_class)
        model = ParakeetModel(folder, usable_cores())
        frames = model.encode(np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32))
        context = model.extended(model.empty_context, 0)
        return np.array([model.logits(frame, context)[0] for frame in frames])
