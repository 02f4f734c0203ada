"""The stage "models": models of random weights, with SmolLM2's tokenizer cut or padded to fit."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import BUNDLE, Stage
from random_gguf import Shape, write_q4_k_m

LLAMA_8B = Shape(
    layers=32, width=4096, feed_forward=14336, heads=32, kv_heads=8, vocab=128256
)
SMALL = Shape(layers=4, width=1024, feed_forward=2048, heads=8, kv_heads=2, vocab=8192)
# The emulator is slow.
TINY = Shape(layers=1, width=256, feed_forward=256, heads=2, kv_heads=1, vocab=2048)

FAMILIES = ("qwen3.5", "gemma4", "gpt-oss")
Config = dict[str, object]


def family_keys(family: str, tiny: bool) -> Config:
    """Between them, the families have every kind of layer, with heads of the real sizes."""
    experts, active, width = (4, 3, 128) if tiny else (64, 8, 256)
    kinds = ["sliding_attention", "full_attention"]
    if family == "qwen3.5":
        return {
            "architectures": ["Qwen3_5MoeForCausalLM"],
            "model_type": "qwen3_5_moe_text",
            "head_dim": 256,
            "full_attention_interval": 2,
            "linear_num_key_heads": 1 if tiny else 16,
            "linear_num_value_heads": 1 if tiny else 32,
            "num_experts": experts,
            "num_experts_per_tok": active,
            "moe_intermediate_size": width,
            "shared_expert_intermediate_size": width,
        }
    if family == "gemma4":
        return {
            "architectures": ["Gemma4ForCausalLM"],
            "model_type": "gemma4_text",
            "head_dim": 256,
            "sliding_window": 40,
            "layer_types": kinds if tiny else kinds * 2,
            "num_kv_shared_layers": 0 if tiny else 2,
            "attention_k_eq_v": True,
            "hidden_size_per_layer_input": width,
            "vocab_size_per_layer_input": SMALL.vocab,
            "final_logit_softcapping": 30,
            "enable_moe_block": True,
            "num_experts": experts,
            "top_k_experts": active,
            "moe_intermediate_size": width,
        }
    return {
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "head_dim": 64,
        "sliding_window": 40,
        "intermediate_size": width,
        "num_local_experts": experts,
        "num_experts_per_tok": active,
    }


def generate(s: Stage) -> None:
    small, large = (TINY, TINY) if s.machine.rehearsal else (SMALL, LLAMA_8B)

    def checkpoint(*flags: str) -> Callable[[Shape, Path, Path], object]:
        return lambda _, source, out: s.run(
            BUNDLE / "bin/random-model", *flags, source, out
        )

    def make(
        name: str,
        shape: Shape,
        write: Callable[[Shape, Path, Path], object],
        keys: Config | None = None,
    ) -> str:
        source, out = s.machine.models / f"{name}-source", s.machine.models / name
        describe(shape, keys or {}, source)
        shutil.rmtree(out, ignore_errors=True)
        write(shape, source, out)
        size = sum(path.stat().st_size for path in out.iterdir())
        return f"{size / 1e6:.0f} MB; layers {shape.layers}, width {shape.width}"

    s.check(
        "small-plain", partial(make, "small-plain", small, checkpoint("-plain", "BF16"))
    )
    s.check("small-exl3", partial(make, "small-exl3", small, checkpoint()))
    s.check("large-exl3", partial(make, "large-exl3", large, checkpoint()))
    s.check("large-gguf", partial(make, "large-gguf", large, write_q4_k_m))
    shape = (
        replace(TINY, layers=2, width=128, heads=1) if s.machine.rehearsal else SMALL
    )
    for family in FAMILIES:
        keys = family_keys(family, s.machine.rehearsal)
        s.check(family, partial(make, family, shape, checkpoint(), keys))


def describe(shape: Shape, keys: Config, folder: Path) -> None:
    """Writes all of a checkpoint but its weights: a Llama, unless the keys say otherwise."""
    shutil.copytree(BUNDLE / "tokenizer", folder, dirs_exist_ok=True)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    model = tokenizer["model"]
    vocab = {text: i for text, i in model["vocab"].items() if i < shape.vocab}
    # No merge leads to these, but a model can write them.
    vocab |= {f"Ġword{i}": i for i in range(len(vocab), shape.vocab)}
    model["vocab"] = vocab
    model["merges"] = [m for m in model["merges"] if m.replace(" ", "") in vocab]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config: Config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.feed_forward,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocab,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000,
        "tie_word_embeddings": False,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    (folder / "config.json").write_text(json.dumps(config | keys))
