"""Builds an ONNX graph layer by layer, with its large matrix products in int8.

A value in the graph is known by its name. Each method takes the names of its inputs, adds a layer,
and returns the name of the result. Weights are given in the shapes that PyTorch stores them in.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Shape = Sequence[int | str]
"""A size that is given as a name may differ from one run to the next."""

WEIGHT_LIMIT = 63
"""AVX2 adds pairs of 8-bit products in 16 bits, which larger weights would overflow."""
_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_OPSETS = {"": 18, _RUNTIME_DOMAIN: 1}
_IR_VERSION = 9  # the oldest ONNX Runtime that we allow can't read the newest
_PAGE_BYTES = 4096


@contextmanager
def writing_graph(path: Path, graph_class: "type[Graph] | None" = None) -> Iterator["Graph"]:
    """Give an empty graph, and save it at `path` afterwards, with a `.weights` file beside it."""
    with path.with_suffix(".weights").open("wb") as weights:
        graph = (graph_class or Graph)(weights)
        yield graph
    path.write_bytes(graph.as_model().SerializeToString())


def quantized(weight: Array) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """A matrix as whole numbers within `WEIGHT_LIMIT`, and the scale that restores each row."""
    weight = weight.astype(np.float32, copy=False)
    peaks = np.maximum(weight.max(axis=1), -weight.min(axis=1))
    scales = np.where(peaks > 0, peaks / WEIGHT_LIMIT, 1).astype(np.float32)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


class Graph:
    """A graph under construction. Weights go straight to their file, so memory stays low."""

    def __init__(self, weights: BinaryIO) -> None:
        self._weights = weights
        self._graph = onnx.GraphProto(name="graph")
        self._numbers = count()

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> str:
        self._graph.input.append(_description(name, shape, dtype))
        return name

    def output(self, name: str, value: str, shape: Shape, dtype: DTypeLike = np.float32) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_description(name, shape, dtype))

    def floats(self, values: Array | float) -> str:
        return self.constant(np.asarray(values, np.float32))

    def integers(self, values: Sequence[int] | int) -> str:
        return self.constant(np.asarray(values, np.int64))

    def constant(self, array: Array) -> str:
        name = self._new_name("constant")
        if array.nbytes < _PAGE_BYTES:  # shapes and axes have to be in the graph itself
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        self._weights.write(bytes(-self._weights.tell() % _PAGE_BYTES))
        place = {
            "location": Path(self._weights.name).name,
            "offset": self._weights.tell(),
            "length": array.nbytes,
        }
        self._weights.write(np.ascontiguousarray(array).data)
        tensor = self._graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def op(self, kind: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Any operator that has one result. An optional input that is left out is ""."""
        name = self._new_name(kind)
        self._graph.node.append(
            helper.make_node(kind, inputs, [name], name, domain=domain, **attributes)
        )
        return name

    def split(self, x: str, parts: int, axis: int = -1) -> list[str]:
        """Equal parts of `x`."""
        names = [self._new_name("Split") for _ in range(parts)]
        self._graph.node.append(
            helper.make_node("Split", [x], names, names[0], axis=axis, num_outputs=parts)
        )
        return names

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        """In `shape`, 0 keeps a size as it is, and -1 stands for whatever is left."""
        return self.op("Reshape", x, self.integers(shape))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return self.op("Transpose", x, perm=order)

    def linear(self, x: str, weight: Array, bias: Array | None = None) -> str:
        """A linear layer in int8, whose `weight` has a row for each output.

        All of `x` is rounded with one scale as the graph runs. So a row's result depends a little
        on the other rows, and inputs that must not affect each other need separate runs.
        """
        whole, scales = quantized(weight)
        inputs = [x, self.constant(whole.T), self.floats(scales)]
        if bias is not None:
            inputs += ["", self.floats(bias)]
        return self.op("DynamicQuantizeMatMul", *inputs, domain=_RUNTIME_DOMAIN)

    def float_linear(self, x: str, weight: Array, bias: Array | None = None) -> str:
        """A linear layer in float32, for one that is small or that rounding would harm."""
        product = self.op("MatMul", x, self.floats(weight.T))
        if bias is None:
            return product
        return self.op("Add", product, self.floats(bias))

    def convolution(
        self, x: str, weight: Array, bias: Array, stride: int = 1, groups: int = 1
    ) -> str:
        """A float32 convolution of [batch, channels, ...], padded with half a kernel of zeros."""
        kernel = weight.shape[2:]
        return self.op(
            "Conv",
            x,
            self.floats(weight),
            self.floats(bias),
            strides=[stride] * len(kernel),
            pads=[size // 2 for size in kernel] * 2,
            group=groups,
        )

    def layer_norm(self, x: str, weight: Array, bias: Array, epsilon: float = 1e-5) -> str:
        inputs = [x, self.floats(weight), self.floats(bias)]
        return self.op("LayerNormalization", *inputs, axis=-1, epsilon=epsilon)

    def attention(self, query: str, key: str, value: str, heads: int, bias: str = "") -> str:
        """Scaled dot-product attention over inputs of [batch, frames, width].

        A `bias` of [batch, heads, frames, frames] is added to the scores once they are scaled.
        """
        inputs = [query, key, value]
        if bias:
            inputs += ["", "", bias]
        return self.op("MultiHeadAttention", *inputs, domain=_RUNTIME_DOMAIN, num_heads=heads)

    def gelu(self, x: str) -> str:
        return self.op("Gelu", x, domain=_RUNTIME_DOMAIN)

    def silu(self, x: str) -> str:
        # QuickGelu is x * sigmoid(alpha * x), in one pass.
        return self.op("QuickGelu", x, domain=_RUNTIME_DOMAIN, alpha=1.0)

    def as_model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _new_name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"


def _description(name: str, shape: Shape, dtype: DTypeLike) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)
