"""Writes a folder with Qwen3.5-2B's shape and no weights, for random-model.

Usage: qwen35_shape.py SMOLLM2_FOLDER OUT_FOLDER

The tokenizer is SmolLM2's, so that the benchmark's prompts keep their lengths. Made-up words fill the rest of the
vocabulary, so that every token that a random model picks has a text.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

VOCABULARY = 248320

CONFIG = {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "vocab_size": VOCABULARY,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 24,
    "full_attention_interval": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000000,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [11, 11, 10],
    },
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def write(source: Path, out: Path, config: dict[str, Any]) -> None:
    out.mkdir(parents=True)
    (out / "config.json").write_text(json.dumps(config, indent=2))
    shutil.copyfile(source / "tokenizer_config.json", out / "tokenizer_config.json")
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    words = tokenizer["model"]["vocab"]
    words.update({f"Ġword{i}": i for i in range(len(words), VOCABULARY)})
    (out / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), CONFIG)
