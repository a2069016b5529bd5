"""Writes GGUF models of random weights, one for each kind of memory, with a token for each byte."""

from contextlib import closing
from dataclasses import dataclass, field

import gguf
import numpy as np

from streamers.backends.llama import native

TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant] "
FIRST_BYTE_ID = 3
WIDTH, HEADS, HEAD = 128, 4, 32
SQUARE, ROW = (WIDTH, WIDTH), (WIDTH,)
STREAMS, EXPERTS = 4, 2  # of the newest families, which have several residual streams
WIDE = STREAMS * WIDTH


@dataclass
class Toy:
    """A tensor is given as a shape, for weights that are random (or ones, in a row), or in full."""

    architecture: str
    layers: list
    settings: dict = field(default_factory=dict)
    head: dict = field(default_factory=lambda: {"output_norm": ROW})


def same(names, shape):
    return dict.fromkeys(names.split(), shape)


HEAD_NORMS = same("attn_q_norm attn_k_norm", (HEAD,))
ATTENTION = same("attn_q attn_k attn_v attn_output", SQUARE) | HEAD_NORMS
FEED = same("ffn_gate ffn_up ffn_down", SQUARE) | same("ffn_norm attn_norm", ROW)
CONVOLUTION = {
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": SQUARE,
}
MAMBA = {
    "ssm_in": (4 * WIDTH, WIDTH),
    "ssm_conv1d": (2 * WIDTH, 4),
    "ssm_x": (40, 2 * WIDTH),
    "ssm_dt": (2 * WIDTH, 8),
    "ssm_out": (WIDTH, 2 * WIDTH),
    "attn_norm": ROW,
    "ssm_conv1d.bias": np.zeros(2 * WIDTH),
    "ssm_dt.bias": np.full(2 * WIDTH, -2),
    "ssm_d": np.full(2 * WIDTH, 0.1),
    "ssm_a": np.full((2 * WIDTH, 16), -0.1),
}
MIXTURE = {
    "ffn_gate_inp": (EXPERTS, WIDTH),
    **same("ffn_gate_exps ffn_up_exps ffn_down_exps", (EXPERTS, *SQUARE)),
    **same("ffn_gate_shexp ffn_up_shexp ffn_down_shexp", SQUARE),
}
QWEN4_BLOCK = {
    **MIXTURE,
    "ffn_gate_inp_shexp.weight": np.zeros(WIDTH),
    **same("hc_attn_norm hc_ffn_norm", (WIDE,)),
    **same("hc_attn_down hc_ffn_down", (HEAD, WIDE)),
    **same("hc_attn_up hc_ffn_up", (WIDE, HEAD)),
    **same("hc_attn_inject hc_ffn_inject", (STREAMS, WIDE)),
}
QWEN4_LINEAR = {
    "attn_qkv": (3 * WIDTH, WIDTH),
    "ssm_conv1d": (3 * WIDTH, 4),
    "ssm_norm": (HEAD,),
    "ssm_dt.bias": np.full(HEADS, -2),
    "ssm_a": np.full(HEADS, -0.1),
    **same("ssm_beta ssm_alpha", (HEADS, WIDTH)),
    **same("attn_gate ssm_out", SQUARE),
}
QWEN4_ATTENTION = ATTENTION | {
    "attn_q": (2 * WIDTH, WIDTH),
    "indexer.q_proj": SQUARE,
    "indexer.k_proj": (HEAD, WIDTH),
    **same("indexer.q_norm indexer.k_norm", (HEAD,)),
}
DEEPSEEK4_BLOCK = {
    **MIXTURE,
    **same("attn_norm attn_q_a_norm ffn_norm", ROW),
    **same("attn_q_a attn_q_b attn_output_a attn_output_b", SQUARE),
    **same("hc_attn_fn hc_ffn_fn", ((2 + STREAMS) * STREAMS, WIDE)),
    **same("hc_attn_base hc_ffn_base", ((2 + STREAMS) * STREAMS,)),
    **same("hc_attn_scale hc_ffn_scale", (3,)),
    "attn_sinks": (HEADS,),
    "attn_kv": (HEAD, WIDTH),
    "attn_kv_a_norm": (HEAD,),
    "attn_compressor_norm": (HEAD,),
    "exp_probs_b.bias": np.zeros(EXPERTS),
}
DEEPSEEK4_BY_4 = {
    **same("attn_compressor_kv attn_compressor_gate", (2 * HEAD, WIDTH)),
    **same("indexer_compressor_kv indexer_compressor_gate", (2 * WIDTH, WIDTH)),
    "attn_compressor_ape": (4, 2 * HEAD),
    "indexer_compressor_ape": (4, 2 * WIDTH),
    "indexer_compressor_norm": ROW,
    "indexer.proj": (HEADS, WIDTH),
    "indexer.attn_q_b": (HEADS * WIDTH, WIDTH),
}
DEEPSEEK4_BY_128 = {
    **same("attn_compressor_kv attn_compressor_gate", (HEAD, WIDTH)),
    "attn_compressor_ape": (128, HEAD),
}
# Every expert and every position is picked, so that rounding can't change which are.
NEWEST = {
    "expert_count": EXPERTS,
    "expert_used_count": EXPERTS,
    "expert_feed_forward_length": WIDTH,
    "hyper_connection.count": STREAMS,
    "attention.indexer.head_count": HEADS,
    "attention.indexer.top_k": 1024,
}
TOYS = {
    "full": Toy("qwen3", [ATTENTION | FEED] * 2),
    "sliding": Toy(
        "gemma3",
        [ATTENTION | FEED | same("post_attention_norm post_ffw_norm", ROW)] * 6,
        {"attention.sliding_window": 32},
    ),
    "hybrid": Toy(
        "lfm2",
        [CONVOLUTION | FEED, ATTENTION | FEED] * 2,
        {"shortconv.l_cache": 3, "attention.head_count_kv": [0, HEADS] * 2},
        {"token_embd_norm": ROW},
    ),
    "recurrent": Toy(
        "mamba",
        [MAMBA] * 2,
        {
            "feed_forward_length": 0,
            "attention.head_count": 0,
            "attention.head_count_kv": 0,
            "ssm.conv_kernel": 4,
            "ssm.inner_size": 2 * WIDTH,
            "ssm.state_size": 16,
            "ssm.time_step_rank": 8,
        },
    ),
    "indexed": Toy(
        "qwen4exp",
        [QWEN4_LINEAR | QWEN4_BLOCK, QWEN4_ATTENTION | QWEN4_BLOCK],
        NEWEST
        | {
            "full_attention_interval": 2,
            "rope.dimension_sections": [4, 4, 4, 4],
            "attention.compress_ratios": [0, 4],
            "attention.indexer.key_length": HEAD,
            "hyper_connection.low_rank": HEAD,
            "ssm.conv_kernel": 4,
            "ssm.inner_size": WIDTH,
            "ssm.state_size": HEAD,
            "ssm.time_step_rank": HEADS,
            "ssm.group_count": HEADS,
        },
        {"output_hc_norm": (WIDE,), "output_hc_down": (HEAD, WIDE), "output_hc_up": (WIDE, HEAD)},
    ),
    "compressed": Toy(
        "deepseek4",
        [DEEPSEEK4_BLOCK | DEEPSEEK4_BY_4, DEEPSEEK4_BLOCK | DEEPSEEK4_BY_128],
        NEWEST
        | {
            "attention.head_count_kv": 1,
            "attention.q_lora_rank": WIDTH,
            "attention.sliding_window": 32,
            "attention.output_group_count": 1,
            "attention.output_lora_rank": WIDTH,
            "attention.compress_ratios": [4, 128],
            "attention.compress_rope_freq_base": 10000.0,
            "attention.indexer.key_length": WIDTH,
            "rope.dimension_count": HEAD // 2,
            "expert_shared_count": 1,
            "expert_weights_scale": 1.0,
            "expert_weights_norm": True,
            "expert_gating_func": 4,
            "swiglu_clamp_exp": 10.0,
            "hash_layer_count": 0,
            "hyper_connection.sinkhorn_iterations": 2,
            "hyper_connection.epsilon": 1e-6,
        },
        {
            "output_norm": ROW,
            "output_hc_fn": (STREAMS, WIDE),
            "output_hc_base": (STREAMS,),
            "output_hc_scale": (1,),
        },
    ),
}
KINDS = tuple(TOYS)


def write_gguf(
    path,
    kind="full",
    template=TEMPLATE,
    markers=(),
    allowed=range(33, 127),
    marker_kind=gguf.TokenType.CONTROL,
):
    """The model can say only the `allowed` bytes, and so never ends by itself."""
    toy = kind if isinstance(kind, Toy) else TOYS[kind]
    writer = gguf.GGUFWriter(path, toy.architecture)
    writer.add_chat_template(template)
    vocabulary_size = _add_vocabulary(writer, markers, allowed, marker_kind)
    _add_settings(writer, toy)
    _add_tensors(writer, toy, vocabulary_size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_vocabulary(writer, markers, allowed, marker_kind):
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {"▁": kinds.NORMAL} | dict.fromkeys(markers, marker_kind)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types([int(each) for each in tokens.values()])
    writer.add_add_space_prefix(False)
    allowed_ids = [FIRST_BYTE_ID + byte for byte in allowed]
    banned = [token_id for token_id in range(len(tokens)) if token_id not in allowed_ids]
    writer.add_array("tokenizer.ggml.suppress_tokens", banned)
    return len(tokens)


def _add_settings(writer, toy):
    common = {
        "context_length": 16384,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "block_count": len(toy.layers),
        "attention.head_count": HEADS,
        "attention.head_count_kv": HEADS,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    adders = {
        int: writer.add_uint32,
        float: writer.add_float32,
        bool: writer.add_bool,
        list: writer.add_array,
    }
    for key, value in (common | toy.settings).items():
        adders[type(value)](f"{toy.architecture}.{key}", value)


def _add_tensors(writer, toy, vocabulary_size):
    random = np.random.default_rng(0)
    tensors = same("token_embd output", (vocabulary_size, WIDTH)) | toy.head
    for index, layer in enumerate(toy.layers):
        tensors |= {f"blk.{index}.{name}": tensor for name, tensor in layer.items()}
    for name, tensor in tensors.items():
        if isinstance(tensor, np.ndarray):
            writer.add_tensor(name, tensor.astype(np.float32))
        elif len(tensor) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(tensor, np.float32))
        else:
            values = random.normal(0, tensor[-1] ** -0.5, tensor)
            writer.add_tensor(f"{name}.weight", values.astype(np.float32))


def logits_alone(model, tokens, first=0):
    """The logits after each token from `first` on, from a context that holds nothing else."""
    with closing(native.Context(native.LlamaModel(model), 1, 256, 1)) as context:
        context.grow(len(tokens))
        for start in range(0, first, context.batch):
            part = tokens[start : min(first, start + context.batch)]
            assert context.decode([native.BatchPart(0, start, part, 0)])
        rows = []
        for start in range(first, len(tokens), native.MAX_OUTPUTS):
            part = tokens[start : start + native.MAX_OUTPUTS]
            assert context.decode([native.BatchPart(0, start, part, len(part))])
            rows += [np.array(context.logits(row)) for row in range(len(part))]
    return np.array(rows)
