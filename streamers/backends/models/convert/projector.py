"""Converts the half of a SmolVLM checkpoint that sees, a SigLIP encoder, to a projector's GGUF."""

from pathlib import Path

import gguf
import numpy as np

from ..checkpoint import Checkpoint, read_json

VISION_ARCHITECTURES = ("idefics3",)
TENSOR_PREFIXES = ("model.vision_model.", "model.connector.")
_Q8_BLOCK = 32


class ProjectorConversion:
    """Converts in two steps, as a `LlamaConversion` does. Its matrices get 8 bits, or else 16."""

    def __init__(self, folder: Path, quant: str) -> None:
        config = read_json(folder / "config.json")
        vision = config["vision_config"]
        preprocessing = read_json(folder / "preprocessor_config.json")
        if vision.get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
            raise ValueError(f"its encoder's activation is {vision['hidden_act']}")
        self._folder = folder
        self._layers = vision.get("num_hidden_layers", 12)
        self._keeps_16_bits = quant in ("F16", "BF16")
        self._writer = writer = gguf.GGUFWriter(None, "clip")
        writer.add_type(gguf.GGUFType.MMPROJ)
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
        writer.add_vision_projector_scale_factor(config.get("scale_factor", 2))
        # What a checkpoint leaves out has transformers' default.
        writer.add_vision_image_size(vision.get("image_size", 224))
        writer.add_vision_patch_size(vision.get("patch_size", 32))
        writer.add_vision_embedding_length(vision.get("hidden_size", 1152))
        writer.add_vision_feed_forward_length(vision.get("intermediate_size", 3072))
        writer.add_vision_block_count(self._layers)
        writer.add_vision_head_count(vision.get("num_attention_heads", 16))
        writer.add_vision_attention_layernorm_eps(vision.get("layer_norm_eps", 1e-6))
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_mean(preprocessing["image_mean"])
        writer.add_vision_image_std(preprocessing["image_std"])
        writer.add_vision_preproc_image_size(preprocessing["size"]["longest_edge"])

    def write(self, out: Path) -> None:
        writer = self._writer
        checkpoint = Checkpoint(self._folder)
        gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, self._layers)
        for name in checkpoint.shapes:
            if not name.startswith(TENSOR_PREFIXES):
                continue
            gguf_name = gguf_names.get_name(name, try_suffixes=(".weight", ".bias"))
            if gguf_name is None:
                raise ValueError(f"its tensor {name} is not one that this architecture has")
            tensor = checkpoint[name].astype(np.float32)
            kind = self._type_for(name, tensor.shape)
            writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)
        try:
            writer.write_header_to_file(out)
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()

    def _type_for(self, name: str, shape: tuple[int, ...]) -> gguf.GGMLQuantizationType:
        if len(shape) == 1 or ".embeddings." in name:
            return gguf.GGMLQuantizationType.F32
        if self._keeps_16_bits or shape[-1] % _Q8_BLOCK:
            return gguf.GGMLQuantizationType.F16
        return gguf.GGMLQuantizationType.Q8_0
