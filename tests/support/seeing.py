"""Writes toy models that see, and finds what llama.cpp's own helpers make of a prompt for them."""

import ctypes
import io
import json
from contextlib import closing

import gguf
import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

from streamers.backends.llama import native
from streamers.backends.llama.native import library
from streamers.chat.messages import Picture
from support.checkpoints import sentencepiece_style, write_llama
from support.ggufs import ATTENTION, FEED, WIDTH, Toy, same, write_gguf

NARROW, PATCH = 32, 8  # the encoder's width, and the side of its patches in pixels
TILE_MARKERS = ("\n\n", "<fake_token_around_image>", "<global-img>")
M_ROPE = Toy(
    "qwen3vl",
    [ATTENTION | FEED] * 2,
    {"rope.dimension_sections": [6, 5, 5, 0], "n_deepstack_layers": 1},
)


def linear(names, rows, columns=NARROW):
    biases = same(" ".join(f"{name}.bias" for name in names.split()), (rows,))
    return biases | {f"{name}.weight": (rows, columns) for name in names.split()}


def norm(name, width=NARROW):
    return {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}


ENCODER = {
    "v.patch_embd.weight": (NARROW, 3, PATCH, PATCH),
    "v.patch_embd.bias": (NARROW,),
    "v.position_embd.weight": (64, NARROW),
    **norm("v.blk.0.ln1"),
    **norm("v.blk.0.ln2"),
    **norm("v.post_ln"),
    **linear("v.blk.0.attn_out", NARROW),
    **linear("v.blk.0.ffn_up", 2 * NARROW),
    **linear("v.blk.0.ffn_down", NARROW, 2 * NARROW),
}
HEADS_APART = linear("v.blk.0.attn_q v.blk.0.attn_k v.blk.0.attn_v", NARROW)
PROJECTORS = {
    "idefics3": HEADS_APART | {"mm.model.fc.weight": (WIDTH, 4 * NARROW)},
    "gemma3": HEADS_APART
    | {"mm.input_projection.weight": (NARROW, WIDTH), "mm.soft_emb_norm.weight": np.ones(NARROW)},
    "qwen3vl_merger": {
        "v.patch_embd.weight.1": (NARROW, 3, PATCH, PATCH),
        **linear("v.blk.0.attn_qkv", 3 * NARROW),
        **norm("v.deepstack.0.norm", 4 * NARROW),
        **linear("mm.0 v.deepstack.0.fc1", 4 * NARROW, 4 * NARROW),
        **linear("mm.2 v.deepstack.0.fc2", WIDTH, 4 * NARROW),
    },
}
SEERS = {
    "tiled": ("full", "idefics3"),
    "hybrid": ("hybrid", "idefics3"),
    "non-causal": ("sliding", "gemma3"),
    "m-rope": (M_ROPE, "qwen3vl_merger"),
}
"""For each way of reading a picture, the kind of model and of its projector."""


def write_seer(folder, kind="tiled", **options):
    """Return the model's path. Its projector is beside it."""
    model_kind, projector_kind = SEERS[kind]
    folder.mkdir(parents=True, exist_ok=True)
    write_projector(folder / "mmproj.gguf", projector_kind)
    return write_gguf(folder / "seer.gguf", model_kind, markers=TILE_MARKERS, **options)


def write_projector(path, kind="idefics3"):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(kind)
    writer.add_vision_use_gelu(True)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    settings = {
        "image_size": 8 * PATCH,
        "preproc_image_size": 16 * PATCH,
        "patch_size": PATCH,
        "embedding_length": NARROW,
        "feed_forward_length": 2 * NARROW,
        "projection_dim": WIDTH,
        "projector.scale_factor": 2,
        "block_count": 1,
        "attention.head_count": 1,
    }
    for key, value in settings.items():
        writer.add_uint32(f"clip.vision.{key}", value)
    random = np.random.default_rng(0)
    for name, tensor in (ENCODER | PROJECTORS[kind]).items():
        if isinstance(tensor, tuple):
            tensor = random.normal(0, tensor[-1] ** -0.5, tensor)
        writer.add_tensor(name, tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_smolvlm(folder):
    """A checkpoint as transformers saves it: a tiny Llama, with an encoder of one layer."""
    tokenizer = sentencepiece_style()
    tokenizer.add_special_tokens(list(TILE_MARKERS))
    write_llama(folder, tokenizer=tokenizer)
    text = json.loads((folder / "config.json").read_text())
    vision = {"hidden_size": NARROW, "intermediate_size": 2 * NARROW, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8 * PATCH, "patch_size": PATCH}
    config = {"model_type": "idefics3", "text_config": text, "vision_config": vision}
    (folder / "config.json").write_text(json.dumps(config))
    resizing = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"longest_edge": 128}}
    (folder / "preprocessor_config.json").write_text(json.dumps(resizing))
    layer = {
        **linear("self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj", NARROW),
        **linear("mlp.fc1", 2 * NARROW),
        **linear("mlp.fc2", NARROW, 2 * NARROW),
        **same(
            "layer_norm1.weight layer_norm1.bias layer_norm2.weight layer_norm2.bias", (NARROW,)
        ),
    }
    shapes = {
        **{f"vision_model.encoder.layers.0.{name}": shape for name, shape in layer.items()},
        "vision_model.embeddings.patch_embedding.weight": (NARROW, 3, PATCH, PATCH),
        "vision_model.embeddings.position_embedding.weight": (64, NARROW),
        "connector.modality_projection.proj.weight": (text["hidden_size"], 4 * NARROW),
    }
    random = np.random.default_rng(0)
    tensors = {f"model.{name}": random.random(shape, np.float32) for name, shape in shapes.items()}
    for name, tensor in load_file(folder / "model.safetensors").items():
        tensors[name.replace("model.", "model.text_model.")] = tensor
    save_file(tensors, folder / "model.safetensors")
    return folder


def noise(seed, size=(96, 64), at=0):
    """A picture of random pixels."""
    pixels = np.random.default_rng(seed).integers(0, 256, (*reversed(size), 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return Picture.from_bytes(file.getvalue(), at=at)


def read_by_mtmd(path, messages, said=""):
    """Return a prompt's length, and the logits after it and `said`, from mtmd's helpers alone."""
    mtmd = library.load_bindings("mtmd_cpp")
    model = native.LlamaModel(path)
    projector = native.Projector(path.with_name("mmproj.gguf"), model, 1, 256)
    text, bitmaps = "", []
    for message in messages:
        text += f"[{message.role}] "
        for part in message.parts:
            text += part if isinstance(part, str) else "<__media__>"
        text += "\n"
        for picture in message.pictures:
            image = Image.open(io.BytesIO(picture.to_bytes()))
            rgb = np.ctypeslib.as_ctypes(np.array(image).ravel())
            bitmaps.append(mtmd.mtmd_bitmap_init(*image.size, rgb))
    data = f"{text}[assistant] {said}".encode()
    chunks = mtmd.mtmd_input_chunks_init()
    assert not mtmd.mtmd_tokenize(
        projector._pointer,
        chunks,
        mtmd.mtmd_input_text(data, len(data), True, True),
        (ctypes.c_void_p * len(bitmaps))(*bitmaps),
        len(bitmaps),
    )
    length = mtmd.mtmd_helper_get_n_tokens(chunks)
    with closing(native.Context(model, 1, 256, 1)) as context:
        context.grow(length)
        end = ctypes.c_int32()
        assert not mtmd.mtmd_helper_eval_chunks(
            projector._pointer, context.pointer, chunks, 0, 0, 256, True, end
        )
        return length - len(said), np.array(context.logits(-1))
