"""A stand-in for a speaker embedding model, which loads at once."""

import onnx
from onnx import TensorProto, helper


def write_voice_model(path, bands=80, pools=True, **metadata):
    """Its vector is how far each band strays from its mean. Without `pools`, it has many."""
    nodes = [helper.make_node("Abs", ["feats"], ["sizes" if pools else "embs"])]
    if pools:
        nodes.append(helper.make_node("ReduceMean", ["sizes"], ["embs"], axes=[1], keepdims=0))
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("feats", TensorProto.FLOAT, ["N", "T", bands])],
        [helper.make_tensor_value_info("embs", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path
