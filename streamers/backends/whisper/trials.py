"""Checks that each engine and device computes what CTranslate2 does on the CPU in float32."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from ctranslate2.specs import WhisperSpec

from ..hardware import usable_cores
from ..models.convert.whisper import fill_weights
from ..models.convert.whisper_graphs import convert_to_graphs
from ..models.tokenizer_files import load_tokenizer
from ..speech.audio.samples import RATE, Samples
from ..trial import Trial, compare
from .devices import candidates, gpus
from .engine import FULL_SECONDS, SearchSettings, SpecialTokens, read_shape
from .graphs import GraphEngine
from .model import WhisperModel

_WIDTH = 128
_SPECIALS = ["<|endoftext|>", "<|startoftranscript|>", "<|nospeech|>", "<|notimestamps|>"]
_TOKENS = [*"abcdefghijklmnopqrstuvwxyz", *_SPECIALS, "<|0.00|>", "<|0.02|>"]
_SHAPES = {
    "conv1.weight": (_WIDTH, 80, 3),
    "conv2.weight": (_WIDTH, _WIDTH, 3),
    "embed_positions.weight": (1500, _WIDTH),
    "embed_tokens.weight": (len(_TOKENS), _WIDTH),
    "norm.weight": (_WIDTH,),
    "bias": (_WIDTH,),
    "weight": (_WIDTH, _WIDTH),
}


class _RandomWeights:
    """Stands in for a checkpoint, and makes up each tensor that is asked for."""

    shapes: ClassVar[list[str]] = []

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def __getitem__(self, name: str) -> Any:
        shape = next(shape for end, shape in _SHAPES.items() if name.endswith(end))
        # Long tails keep most int8 values small. An x86 CPU without VNNI clips the sum of two large
        # products, which would put normal weights 5% off on a sound machine.
        centre = 1 if name.endswith("norm.weight") else 0
        return centre + 0.046 * self._random.standard_t(3, shape)


def self_check() -> list[Trial]:
    """Run a model of random weights on each device, and compare with the CPU."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        spec = WhisperSpec(1, 2, 1, 2)
        fill_weights(spec, _RandomWeights())
        spec.register_vocabulary(_TOKENS)
        spec.validate()
        spec.optimize("float16")
        spec.save(folder)
        expected = _run(folder, "cpu", "float32")
        # Naming a type keeps the CPU on CTranslate2, so that no graphs are stored for this model.
        compute_types = {"cpu": "auto"} | dict.fromkeys(gpus())
        found = [
            compare(device, partial(_run, folder, device, compute_type), expected)
            for device, compute_type in compute_types.items()
        ]
        return [
            *found,
            compare("cpu with ONNX Runtime", partial(_run_graphs, Path(folder)), expected),
        ]


def _run(folder: str, device: str, compute_type: str | None) -> Any:
    """The encoder's output. The decoder only has to run, since a near tie would change its ids."""
    model = WhisperModel(Path(folder), candidates(device), compute_type, usable_cores(), 1)
    (states,) = model.encode([_noise()])
    model.decode([states], model.prompt("en", "transcribe"), max_tokens=4)
    return states.astype(np.float32)


def _run_graphs(folder: Path) -> Any:
    convert_to_graphs(folder / "model.bin", folder)
    tokenizer = load_tokenizer(folder / "vocabulary.json")
    tokens = SpecialTokens(lambda: tokenizer)
    shape = read_shape(folder / "model.bin")
    engine = GraphEngine(folder, folder, shape, tokens, usable_cores(), workers=1)
    (states,) = engine.encode([_noise()], FULL_SECONDS)
    prompt = [tokens.start_of_transcript, tokens.no_timestamps]
    engine.search([states], prompt, SearchSettings(beam_size=1, max_tokens=4))
    return states


def _noise() -> Samples:
    """Its padding is part of it, so that the graphs compute each row and estimate none."""
    second = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    return np.pad(second, (0, (FULL_SECONDS - 1) * RATE))
