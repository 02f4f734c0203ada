"""Record what Hugging Face transformers computes, for transformers_test.go.

Usage: python reference.py FOLDER, where FOLDER holds SmolLM2-135M-Instruct.
Needs torch and transformers. Rewrites reference.json and tokenizer.json beside it.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]
HERE = Path(__file__).parent

TEXTS = [
    "The quick brown fox jumps over the lazy dog.",
    "In 2024, 1234567 people paid $3.50 each (12%), or  ½ of ٣٤٥٦.",
    "def add(a, b):\n\tif a <= b:\r\n        return a+b  # camelCase\n}\n//HTTPServer",
    "  two   spaces \n\n\n and\t\ttabs \u00a0\u2003 then trailing   ",
    "I'm sure they'RE right, it's DON'T and we'll",
    "Emoji 🙂👩‍👩‍👧 🇯🇵 and ✓",
    "日本語のテキスト、中文字符。한국어 문장",
    "naïve café, cafe\u0301, Привет, мир! مرحبا नमस्ते",
    "<|im_start|>user\nHi <think>there</think><|im_end|>\n<|im_start|>assistant\n",
    " whole",
]

LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_SPLIT = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

TINY: Json = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 640,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
}
LLAMA3: Json = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
YARN: Json = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GRANITE: Json = {
    "architectures": ["GraniteForCausalLM"],
    "model_type": "granite",
    "attention_multiplier": 0.4,
    "embedding_multiplier": 3,
    "residual_multiplier": 0.6,
    "logits_scaling": 2,
}

# Each case has its stored dtype and what it changes in TINY.
CASES: dict[str, tuple[str, Json]] = {
    "llama3": ("BF16", {"rope_theta": 500.0, "rope_scaling": LLAMA3}),
    "rope_parameters": ("F16", {"rope_parameters": LLAMA3 | {"rope_theta": 2000.0}}),
    "linear": ("F32", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    "yarn": ("BF16", {"rope_scaling": YARN}),
    "attention_factor": ("BF16", {"rope_scaling": YARN | {"attention_factor": 0.8}}),
    "tied": ("BF16", {"tie_word_embeddings": True, "num_key_value_heads": 4}),
    "biases": ("F16", {"attention_bias": True, "mlp_bias": True}),
    "mistral": (
        "BF16",
        {
            "architectures": ["MistralForCausalLM"],
            "model_type": "mistral",
            "sliding_window": 128,
        },
    ),
    "granite": ("BF16", GRANITE | {"attention_bias": True, "mlp_bias": True}),
    "granite4": (
        "BF16",
        GRANITE
        | {
            "architectures": ["GraniteMoeHybridForCausalLM"],
            "model_type": "granitemoehybrid",
            "layer_types": ["attention", "attention"],
            "num_local_experts": 0,
            "position_embedding_type": "rope",
            "shared_intermediate_size": 80,
        },
    ),
    "smollm3": (
        "BF16",
        {
            "architectures": ["SmolLM3ForCausalLM"],
            "model_type": "smollm3",
            "num_hidden_layers": 4,
            "pad_token_id": None,
            "rope_theta": 500.0,
        },
    ),
}


def weight(name: str, count: int) -> list[float]:
    """Mirror weight in folder_test.go. Every value is exact in BF16 and in F16."""
    seed = zlib.crc32(name.encode())
    values = []
    for i in range(count):
        x = (seed + i) * 2654435761 & 0xFFFFFFFF
        x = ((x ^ x >> 15) * 2246822519 & 0xFFFFFFFF) >> 24
        values.append((128 + x // 2) / 256 if "norm" in name else (x - 128) / 512)
    return values


def last_logits(model: Any, ids: list[int], stride: int) -> Json:
    """Sample the last position's logits: the five best, and every stride-th."""
    with torch.no_grad():
        row = model(torch.tensor([ids])).logits[0, -1]
    keep = {*row.topk(5).indices.tolist(), *range(0, len(row), stride)}
    return {"ids": ids, "logits": {i: round(row[i].item(), 4) for i in sorted(keep)}}


def tiny_model(name: str, dtype: str, changes: Json) -> Json:
    config = TINY | changes
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        loaded = transformers.AutoConfig.from_pretrained(folder)
    factory: Any = transformers.AutoModelForCausalLM
    model = factory.from_config(loaded, dtype=torch.float32).eval()
    for key, tensor in model.named_parameters():
        tensor.data = torch.tensor(weight(key, tensor.numel())).reshape(tensor.shape)
    ids = [(i * i + 7 * i) % 600 for i in range(100)]
    return {"name": name, "dtype": dtype, "config": config} | last_logits(
        model, ids, 40
    )


def tiny_tokenizer() -> Json:
    """Train on unsplit texts, so that merges cross every place a rule might cut."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=False
    )
    options: Json = {
        "vocab_size": 600,
        "special_tokens": ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        "initial_alphabet": pre_tokenizers.ByteLevel.alphabet(),
        "max_token_length": 5,
        "show_progress": False,
    }
    trainer: Any = trainers.BpeTrainer
    tokenizer.train_from_iterator(TEXTS, trainer(**options))
    spec: Json = json.loads(tokenizer.to_str())
    vocab = spec["model"]["vocab"]
    vocab["Ġwhole"] = len(vocab)  # no merge leads here: only ignore_merges finds it
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_tokens(["<think>", "</think>"])
    return dict(json.loads(tokenizer.to_str()))


def pipelines(spec: Json) -> list[Json]:
    def byte_level(*before: Json, regex: bool) -> Json:
        last = spec["pre_tokenizer"] | {"use_regex": regex}
        return {"type": "Sequence", "pretokenizers": [*before, last]}

    def split(regex: str, invert: bool = False) -> Json:
        behavior = "Removed" if invert else "Isolated"
        step: Json = {"type": "Split", "behavior": behavior, "invert": invert}
        return byte_level(step | {"pattern": {"Regex": regex}}, regex=False)

    digits = {"type": "Digits", "individual_digits": True}
    results = []
    for name, pre, whole in [
        ("gpt-2", byte_level(regex=True), False),
        ("smollm", byte_level(digits, regex=True), False),
        ("llama-bpe", split(LLAMA3_SPLIT), True),
        ("smaug-bpe", split(LLAMA3_SPLIT), False),
        ("tekken", split(TEKKEN_SPLIT), True),
        ("dbrx", split(LLAMA3_SPLIT, invert=True), False),
    ]:
        model = spec["model"] | {"ignore_merges": whole}
        changed = json.dumps(spec | {"pre_tokenizer": pre, "model": model})
        ids = [Tokenizer.from_str(changed).encode(text).ids for text in TEXTS]
        results.append({"name": name, "pre": pre, "whole": whole, "ids": ids})
    # dbrx is smaug-bpe in other words.
    assert len({str(r["ids"]) for r in results}) == len(results) - 1, "texts too easy"
    return results


def real_model(folder: str) -> list[Json]:
    # AutoTokenizer would replace this model's pre-tokenizer with GPT-2's.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    factory: Any = transformers.AutoModelForCausalLM
    model = factory.from_pretrained(folder, dtype=torch.float32).eval()
    return [last_logits(model, tokenizer.encode(text), 4096) for text in TEXTS]


def main() -> None:
    spec = tiny_tokenizer()
    sections: dict[str, list[Any]] = {
        "texts": TEXTS,
        "real": real_model(sys.argv[1]),
        "pipelines": pipelines(spec),
        "tiny": [tiny_model(name, *case) for name, case in CASES.items()],
    }

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    parts = [f'"transformers":"{transformers.__version__}"']
    for key, entries in sections.items():
        parts.append(f'"{key}":[\n' + ",\n".join(map(compact, entries)) + "\n]")
    text = "{\n" + ",\n".join(parts) + "\n}\n"
    (HERE / "reference.json").write_text(text, encoding="utf-8")
    (HERE / "tokenizer.json").write_text(compact(spec) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
