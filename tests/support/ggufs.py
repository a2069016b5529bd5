"""GGUF models of random weights, one for each kind of memory, with a token for each byte."""

from contextlib import closing

import gguf
import numpy as np

from streamers.backends.libllama import native

WIDTH, HEAD = 128, 32
KINDS = {"full": "qwen3", "sliding": "gemma3", "hybrid": "lfm2", "recurrent": "mamba"}
TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant] "
SQUARE, ROW = (WIDTH, WIDTH), (WIDTH,)
ATTENTION = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), SQUARE)
ATTENTION |= {"attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
FEED = dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), SQUARE) | {"ffn_norm": ROW}
CONVOLUTION = {"shortconv.conv": (WIDTH, 3), "shortconv.in_proj": (3 * WIDTH, WIDTH)}
CONVOLUTION |= {"shortconv.out_proj": SQUARE}
MAMBA = {"ssm_in": (4 * WIDTH, WIDTH), "ssm_conv1d": (2 * WIDTH, 4), "ssm_x": (40, 2 * WIDTH)}
MAMBA |= {"ssm_dt": (2 * WIDTH, 8), "ssm_out": (WIDTH, 2 * WIDTH)}
LAYERS = {
    "full": [ATTENTION | FEED] * 2,
    "sliding": [ATTENTION | FEED | {"post_attention_norm": ROW, "post_ffw_norm": ROW}] * 6,
    "hybrid": [CONVOLUTION | FEED, ATTENTION | FEED] * 2,
    "recurrent": [MAMBA] * 2,
}


def write_gguf(path, kind="full", template=TEMPLATE, markers=(), allowed=range(33, 127)):
    """It can say only the `allowed` bytes, and so never ends by itself."""
    writer, random = gguf.GGUFWriter(path, KINDS[kind]), np.random.default_rng(0)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *markers]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3, *[6] * 256, 1, *[3] * len(markers)])
    writer.add_add_space_prefix(False)
    writer.add_chat_template(template)
    banned = [each for each in range(len(tokens)) if each - 3 not in {*allowed}]
    writer.add_key_value("tokenizer.ggml.suppress_tokens", banned, gguf.GGUFValueType.ARRAY)
    writer.add_context_length(16384)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH * (kind != "recurrent"))
    writer.add_block_count(len(LAYERS[kind]))
    writer.add_head_count(4 * (kind != "recurrent"))
    writer.add_head_count_kv([4 * ("attn_q" in layer) for layer in LAYERS[kind]])
    writer.add_layer_norm_rms_eps(1e-5)
    if kind == "sliding":
        writer.add_sliding_window(32)
    writer.add_shortconv_l_cache(3)
    for size, value in {
        "conv_kernel": 4,
        "inner_size": 2 * WIDTH,
        "state_size": 16,
        "time_step_rank": 8,
    }.items():
        getattr(writer, f"add_ssm_{size}")(value)
    last_norm = "token_embd_norm" if kind == "hybrid" else "output_norm"
    shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH), last_norm: ROW}
    for index, layer in enumerate(LAYERS[kind]):
        shapes |= {
            f"blk.{index}.{name}": shape for name, shape in (layer | {"attn_norm": ROW}).items()
        }
        fixed = {"ssm_conv1d.bias": 0, "ssm_dt.bias": -2, "ssm_d": 0.1, "ssm_a": -0.1}
        for name, value in fixed.items() if kind == "recurrent" else ():
            shape = (2 * WIDTH, 16) if name == "ssm_a" else (2 * WIDTH,)
            writer.add_tensor(f"blk.{index}.{name}", np.full(shape, value, np.float32))
    for name, shape in shapes.items():
        values = np.ones(shape) if len(shape) == 1 else random.normal(0, shape[-1] ** -0.5, shape)
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def logits_alone(model, tokens):
    with closing(native.Context(native.LlamaModel(model), 1, 256, 1)) as context:
        context.grow(len(tokens))
        rows = []
        for start in range(0, len(tokens), 16):
            part = tokens[start : start + 16]
            assert context.decode([native.Run(0, start, part, len(part))])
            rows += [np.array(context.logits(row)) for row in range(len(part))]
    return np.array(rows)
