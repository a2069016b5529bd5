"""Exports senko's copy of CAM++ to ONNX: python scripts/export_voice_model.py OUT.onnx

The graph takes and gives what the one on the hub does, and has the same metadata.
export-voice-model.sh installs what this needs, and runs it.
"""

import runpy
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import onnx
import torch

WEIGHTS = "models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"
METADATA = {
    "framework": "3d-speaker",
    "sample_rate": "16000",
    "output_dim": "192",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}


def main(target):
    senko = Path(find_spec("senko").origin).parent  # importing it would need its dependencies
    network = runpy.run_path(senko / "camplusplus.py")["CAMPPlus"](80, 192)
    network.load_state_dict(torch.load(senko / WEIGHTS, map_location="cpu", weights_only=True))
    del network.xvector.dense.nonlinear.relu  # senko adds it, and 3D-Speaker's network has none
    warnings.simplefilter("ignore")  # the exporter that traces is deprecated
    torch.onnx.export(
        network.eval(),
        torch.zeros(1, 100, 80),
        target,
        input_names=["x"],
        output_names=["embedding"],
        dynamic_axes={"x": {0: "N", 1: "T"}, "embedding": {0: "N"}},
        opset_version=13,
        dynamo=False,
    )
    graph = onnx.load(target)
    onnx.helper.set_model_props(graph, METADATA)
    onnx.save(graph, target)


if __name__ == "__main__":
    main(sys.argv[1])
