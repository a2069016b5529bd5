"""Converts a transformers Parakeet TDT checkpoint to three int8 ONNX graphs.

The encoder turns a spectrogram into a frame for every 80 ms. The predictor sums up the tokens so
far. The joint layer takes one frame and that summary, and scores the next token and its duration.
"""

import json
import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint import Checkpoint
from ..parakeet_files import ENCODER, JOINT, PREDICTOR, SETTINGS, Settings
from .conformer import Conformer
from .graph import Graph, writing_graph

_SUPPORTED = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
"""The encoder's settings that have only one value here, which is also their default."""


def check_parakeet(config: dict[str, Any]) -> None:
    """Refuse a variant that would convert, and then give wrong words."""
    for key, supported in _SUPPORTED.items():
        found = config["encoder_config"].get(key, supported)
        if found != supported:
            raise ValueError(f"its {key} is {found!r}, not {supported!r}")
    if config.get("hidden_act", "relu") != "relu":
        raise ValueError(f"its joint layer's hidden_act is {config['hidden_act']!r}, not 'relu'")


def convert_parakeet(checkpoint: Checkpoint, out: Path, graph_class: type[Graph] = Graph) -> None:
    config = checkpoint.config
    settings = Settings(
        bands=config["encoder_config"]["num_mel_bins"],
        layers=config["num_decoder_layers"],
        width=config["decoder_hidden_size"],
        blank=config["blank_token_id"],
        durations=config["durations"],
    )
    with writing_graph(out / ENCODER, graph_class) as graph:
        _add_encoder(graph, checkpoint, settings)
    with writing_graph(out / PREDICTOR, graph_class) as graph:
        _add_predictor(graph, checkpoint, settings)
    with writing_graph(out / JOINT, graph_class) as graph:
        _add_joint(graph, checkpoint, settings)
    (out / SETTINGS).write_text(json.dumps(asdict(settings)))
    shutil.copyfile(checkpoint.folder / "tokenizer.json", out / "tokenizer.json")


def _add_encoder(graph: Graph, checkpoint: Checkpoint, settings: Settings) -> None:
    features = graph.input("features", [1, 1, "columns", settings.bands])
    x = _subsample(graph, checkpoint, features)
    x = Conformer(graph, checkpoint, x).encode()
    x = graph.float_linear(x, *_weight_and_bias(checkpoint, "encoder_projector"))
    graph.output("frames", x, [1, "count", settings.width])


def _subsample(graph: Graph, checkpoint: Checkpoint, x: str) -> str:
    """Three strided convolutions, which leave one frame for every eight columns."""
    config = checkpoint.config["encoder_config"]
    channels = config["subsampling_conv_channels"]

    def convolve(x: str, number: int, stride: int = 1, groups: int = 1) -> str:
        weight, bias = _weight_and_bias(checkpoint, f"encoder.subsampling.layers.{number}")
        return graph.convolution(x, weight, bias, stride, groups)

    x = graph.op("Relu", convolve(x, 0, stride=2))
    for depthwise in (2, 5):
        x = convolve(x, depthwise, stride=2, groups=channels)
        x = graph.op("Relu", convolve(x, depthwise + 1))
    x = graph.reshape(graph.transpose(x, [0, 2, 1, 3]), [0, 0, -1])
    weight, bias = _weight_and_bias(checkpoint, "encoder.subsampling.linear")
    scale = math.sqrt(config["hidden_size"]) if config.get("scale_input", True) else 1
    return graph.float_linear(x, weight * scale, bias * scale)


def _add_predictor(graph: Graph, checkpoint: Checkpoint, settings: Settings) -> None:
    """One step of the LSTM. Its state is the output and then the cell of each layer in turn."""
    token = graph.input("token", [1], np.int64)
    state_shape = [2 * settings.layers, settings.width]
    state = graph.split(graph.input("state", state_shape), state_shape[0], axis=0)
    x = graph.op("Gather", graph.floats(checkpoint["decoder.embedding.weight"]), token)
    new_state = []
    for layer in range(settings.layers):
        gates = [
            graph.linear(
                source,
                checkpoint[f"decoder.lstm.weight_{side}_l{layer}"],
                checkpoint[f"decoder.lstm.bias_{side}_l{layer}"],
            )
            for source, side in ((x, "ih"), (state[2 * layer], "hh"))
        ]
        x, cell = _lstm_cell(graph, graph.op("Add", *gates), state[2 * layer + 1])
        new_state += [x, cell]
    x = graph.float_linear(x, *_weight_and_bias(checkpoint, "decoder.decoder_projector"))
    graph.output("summary", x, [1, settings.width])
    graph.output("new_state", graph.op("Concat", *new_state, axis=0), state_shape)


def _lstm_cell(graph: Graph, gates: str, cell: str) -> tuple[str, str]:
    """A layer's new output and cell, from its four gates in PyTorch's order."""
    input_gate, forget_gate, candidate, output_gate = graph.split(gates, 4)
    kept = graph.op("Mul", graph.op("Sigmoid", forget_gate), cell)
    added = graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", candidate))
    cell = graph.op("Add", kept, added)
    return graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", cell)), cell


def _add_joint(graph: Graph, checkpoint: Checkpoint, settings: Settings) -> None:
    frame = graph.input("frame", [1, settings.width])
    summary = graph.input("summary", [1, settings.width])
    weight, bias = _weight_and_bias(checkpoint, "joint.head")
    logits = graph.linear(graph.op("Relu", graph.op("Add", frame, summary)), weight, bias)
    graph.output("logits", logits, [1, len(bias)])


def _weight_and_bias(checkpoint: Checkpoint, name: str) -> tuple[Any, Any]:
    return checkpoint[f"{name}.weight"], checkpoint[f"{name}.bias"]
