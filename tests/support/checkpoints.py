"""Tiny checkpoints with random weights."""

import json
import shutil

import numpy as np
from safetensors.numpy import save_file
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

MIXED = (
    "The 12345 keepers' café—naïve!\n\n  def f(x):\treturn x != 0  # ok\n"
    "日本語のテキスト, ภาษาไทย, Привет 🦊 I'LL pay $1,000.50   \n"
)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}"
)


def sentencepiece_style():
    """As Llama 2 has: merges over spaces as ▁, byte fallback, and a BOS in front."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = MIXED[:60].replace("\n", " ").split() * 3
    tokenizer.train_from_iterator(
        words, trainers.BpeTrainer(special_tokens=specials, vocab_size=330)
    )
    spec = json.loads(tokenizer.to_str())
    spec["added_tokens"] = spec["added_tokens"][:3]
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return tokenizer


def metaspace_style(prepend_scheme):
    """As Mistral has: the same vocabulary, with a Metaspace step to put in the ▁."""
    tokenizer = sentencepiece_style()
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prepend_scheme, split=False)
    tokenizer.add_tokens(["<plain>"])
    if prepend_scheme == "never":
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def architecture_config(name):
    """Enough layers and settings to tell the architectures apart."""
    rope = {"qwen3": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}}
    more = {"num_hidden_layers": 4, "head_dim": 32, "rope_theta": 5000.0, "pad_token_id": 0}
    if name.startswith("granite"):
        more |= {"embedding_multiplier": 3.0, "attention_multiplier": 0.05}
        more |= {"residual_multiplier": 0.3, "logits_scaling": 4.0}
    if name == "granitemoehybrid":
        more |= {"layer_types": ["attention"] * 4, "position_embedding_type": "rope"}
        more |= {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 128}
    return {"model_type": name, "rope_scaling": rope.get(name), "tie_word_embeddings": False} | more


def write_llama(folder, template=TEMPLATE, shards=1, tokenizer=None, **config):
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = tokenizer or sentencepiece_style()
    tokenizer.save(str(folder / "tokenizer.json"))
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps({**names, "chat_template": template}))
    size = tokenizer.get_vocab_size()
    config = {
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 128,
        "vocab_size": size,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        **config,
    }
    (folder / "config.json").write_text(json.dumps(config))
    width, inner = config["hidden_size"], config["intermediate_size"]
    layer = {
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (width // 2, width),
        "self_attn.v_proj": (width // 2, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    layer = {f"{name}.weight": shape for name, shape in layer.items()}
    if config["model_type"] == "qwen2":
        layer |= {f"self_attn.{n}_proj.bias": (width if n == "q" else width // 2,) for n in "qkv"}
    if config["model_type"] == "qwen3":
        layer |= {f"self_attn.{n}_norm.weight": (width // 2,) for n in "qk"}
    if config["model_type"] == "granitemoehybrid":
        layer = {name: shape for name, shape in layer.items() if not name.startswith("mlp.")}
        layer["shared_mlp.input_linear.weight"] = (2 * inner, width)
        layer["shared_mlp.output_linear.weight"] = (width, inner)
    layers = range(config["num_hidden_layers"])
    shapes = {f"model.layers.{n}.{name}": shape for n in layers for name, shape in layer.items()}
    rest = {"model.embed_tokens": (size, width), "model.norm": (width,), "lm_head": (size, width)}
    shapes |= {f"{name}.weight": shape for name, shape in rest.items()}
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.4, s).astype(np.float16) for name, s in shapes.items()}
    files = {name: f"model-{i % shards}.safetensors" for i, name in enumerate(tensors)}
    if shards == 1:
        save_file(tensors, folder / "model.safetensors")
        return folder
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def write_whisper(folder, tokenizer_json):
    """A Whisper of one narrow layer, with the vocabulary of a real multilingual one."""
    folder.mkdir(parents=True)
    shutil.copyfile(tokenizer_json, folder / "tokenizer.json")
    width, vocabulary_size = 16, 51865
    config = {"model_type": "whisper", "vocab_size": vocabulary_size}
    shapes = {
        "encoder.conv1": (width, 80, 3),
        "encoder.conv2": (width, width, 3),
        "encoder.embed_positions": (1500, width),
        "decoder.embed_positions": (448, width),
        "decoder.embed_tokens": (vocabulary_size, width),
    }
    for side in ("encoder", "decoder"):
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 2}
        layer = f"{side}.layers.0"
        shapes[f"{side}.layer_norm"] = shapes[f"{layer}.final_layer_norm"] = (width,)
        shapes[f"{layer}.fc1"] = shapes[f"{layer}.fc2"] = (width, width)
    attentions = ("encoder.layers.0.self", "decoder.layers.0.self", "decoder.layers.0.encoder")
    for attention in attentions:
        shapes[f"{attention}_attn_layer_norm"] = (width,)
        for part in ("q", "k", "v", "out"):
            shapes[f"{attention}_attn.{part}_proj"] = (width, width)
    random = np.random.default_rng(0)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"model.{name}.weight"] = random.normal(0, 0.1, shape).astype(np.float16)
        tensors[f"model.{name}.bias"] = np.zeros(width, np.float16)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder
