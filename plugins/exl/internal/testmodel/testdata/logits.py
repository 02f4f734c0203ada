"""Record the logits that Hugging Face transformers computes, for reference.go.

Usage: python logits.py FOLDER, where FOLDER holds SmolLM2-135M-Instruct.
Needs torch, transformers and Go, which writes the tiny models' weights.
Rewrites reference.json beside it.
"""

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

Json = dict[str, Any]
HERE = Path(__file__).parent

TEXT = (
    "The lighthouse keeper climbed the 117 steps every evening, just before sunset. "
    "He cleaned the lens, trimmed the wick, and wrote the weather in a large green "
    "book. Ships from Lisbon, Oslo and New York passed in the dark, and none of "
    "their captains knew his name. One night in November 1893, a storm broke the "
    "glass, and the lighthouse keeper held a lantern in the wind until morning. "
    "Afterwards he wrote only three words in the large green"
)

LENGTH = 80
# Both sides of the edges of the windows and of 32-token pages.
POSITIONS = [0, 1, 7, 19, 20, 31, 32, 47, 63, 64, 78, 79]
# A mistake must move some recorded logit this far, to stand out from rounding.
VISIBLE = 0.1
# A router's choice must be this clear, or rounding could change it.
ROUTER_MARGIN = 0.015

TINY: Json = {
    "vocab_size": 203,
    "hidden_size": 72,
    "intermediate_size": 150,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
}
LLAMA3: Json = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
YARN: Json = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LINEAR: Json = {"rope_type": "linear", "factor": 8.0}
SLIDING, FULL = "sliding_attention", "full_attention"
WINDOW: Json = {"use_sliding_window": True, "sliding_window": 20}
MOE: Json = {"moe_intermediate_size": 50, "num_experts": 6, "num_experts_per_tok": 2}
GEMMA: Json = {"sliding_window": 20, "query_pre_attn_scalar": 20}

CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "gemma3_text": "Gemma3ForCausalLM",
    "gemma3": "Gemma3ForConditionalGeneration",
}
VISION: Json = {
    "model_type": "siglip_vision_model",
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}


@dataclass
class Case:
    """A tiny model. Keys that it leaves out test the family's defaults."""

    name: str
    family: str
    dtype: str
    # What it changes in TINY. None removes a key.
    keys: Json
    # Changes to its keys that the recorded logits must be able to tell.
    mistakes: list[Json] = field(default_factory=list)

    def config(self, mistake: Json) -> Json:
        keys = {k: v for k, v in (TINY | self.keys | mistake).items() if v is not None}
        if self.family == "gemma3":
            keys = {"text_config": keys, "vision_config": VISION}
        head = {"architectures": [CLASSES[self.family]], "model_type": self.family}
        return head | keys


CASES = [
    Case(
        "llama",
        "llama",
        "BF16",
        {"head_dim": None, "num_key_value_heads": None, "tie_word_embeddings": True},
        [{"rope_theta": 5000.0}, {"hidden_act": "gelu_pytorch_tanh"}],
    ),
    Case(
        "llama-biases",
        "llama",
        "F16",
        {"attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.01},
        [{"attention_bias": False}, {"mlp_bias": False}, {"rms_norm_eps": 1e-6}],
    ),
    Case(
        "llama-linear",
        "llama",
        "F32",
        {"head_dim": 24, "rope_scaling": {"type": "linear", "factor": 2.0}},
        [{"rope_scaling": None}],
    ),
    Case(
        "llama-llama3",
        "llama",
        "BF16",
        {"head_dim": 64, "rope_parameters": LLAMA3 | {"rope_theta": 500.0}},
        [{"rope_parameters": LLAMA3 | {"rope_theta": 500.0, "high_freq_factor": 2.0}}],
    ),
    Case(
        "llama-yarn",
        "llama",
        "BF16",
        {"rope_scaling": YARN},
        [
            {"rope_scaling": YARN | {"attention_factor": 1.0}},
            {"rope_scaling": YARN | {"truncate": False}},
        ],
    ),
    Case(
        "llama-yarn-tuned",
        "llama",
        "F16",
        {
            "rope_scaling": YARN
            | {"beta_fast": 4.0, "beta_slow": 0.5, "truncate": False}
            | {"mscale": 2.0, "mscale_all_dim": 0.5}
        },
        [{"rope_scaling": YARN}],
    ),
    Case(
        "mistral",
        "mistral",
        "BF16",
        {"sliding_window": 20, "num_key_value_heads": 3},
        [{"sliding_window": 19}, {"sliding_window": 21}],
    ),
    Case(
        "qwen2",
        "qwen2",
        "BF16",
        WINDOW | {"head_dim": None, "hidden_size": 120, "max_window_layers": 1},
        [{"max_window_layers": 2}, {"use_sliding_window": False}],
    ),
    Case(
        "qwen3",
        "qwen3",
        "BF16",
        {"head_dim": None, "sliding_window": 20, "max_window_layers": 0},
        [{"use_sliding_window": True}],
    ),
    Case(
        "qwen3-moe",
        "qwen3_moe",
        "BF16",
        MOE | {"norm_topk_prob": True, "mlp_only_layers": [1]},
        [{"norm_topk_prob": False}, {"num_experts_per_tok": 3}],
    ),
    Case(
        "qwen3-moe-sparse-step",
        "qwen3_moe",
        "F16",
        MOE | WINDOW | {"decoder_sparse_step": 2, "num_experts_per_tok": 3},
        [{"norm_topk_prob": True}, {"use_sliding_window": False}],
    ),
    Case(
        "gemma3",
        "gemma3_text",
        "BF16",
        GEMMA | {"sliding_window_pattern": 2, "rope_local_base_freq": 100.0},
        [
            {"query_pre_attn_scalar": 32},
            {"rope_theta": 10000.0},
            {"rope_local_base_freq": None},
            {"hidden_activation": "silu"},
        ],
    ),
    Case(
        "gemma3-layer-types",
        "gemma3_text",
        "F32",
        GEMMA
        | {
            "layer_types": [FULL, SLIDING, SLIDING],
            "rope_parameters": {
                FULL: LINEAR | {"rope_theta": 2000.0},
                SLIDING: {"rope_type": "default", "rope_theta": 300.0},
            },
        },
        [{"layer_types": None}],
    ),
    Case(
        "gemma3-multimodal",
        "gemma3",
        "BF16",
        {"sliding_window": 20, "num_hidden_layers": 6, "rope_scaling": LINEAR}
        | {"hidden_size": 96, "head_dim": None}
        | {"num_attention_heads": None, "num_key_value_heads": None},
        [{"rope_scaling": None}],
    ),
]


def load(folder: Path) -> Any:
    factory: Any = transformers.AutoModelForCausalLM
    model, report = factory.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    missing = [
        key
        for key in report["missing_keys"]
        if "vision_tower" not in key and "multi_modal_projector" not in key
    ]
    assert not missing, missing
    return model.eval()


def clear_tokens(model: Any) -> list[int]:
    """Draw tokens until no router has a near tie."""
    for seed in range(10000):
        tokens = random.Random(seed).choices(range(TINY["vocab_size"]), k=LENGTH)
        if model.config.model_type != "qwen3_moe":
            return tokens
        routers = model(torch.tensor([tokens]), output_router_logits=True).router_logits
        best = torch.cat(routers).topk(model.config.num_experts_per_tok + 1).values
        if (best[:, -2] - best[:, -1]).min() > ROUTER_MARGIN:
            return tokens
    raise RuntimeError("the routers always have a near tie")


def record(model: Any, tokens: list[int], positions: list[int]) -> list[Json]:
    """Sample each position's logits: the eight best, and more across the vocabulary."""
    logits = model(torch.tensor([tokens])).logits[0]
    rows = []
    for position in positions:
        row = logits[position]
        best = row.topk(8).indices.tolist()
        spread = range(len(row) - 1, 0, -len(row) // 12)
        ids = best + [i for i in spread if i not in best]
        values = [round(row[i].item(), 4) for i in ids]
        rows.append({"position": position, "ids": ids, "values": values})
    return rows


def distance(model: Any, tokens: list[int], rows: list[Json]) -> float:
    logits = model(torch.tensor([tokens])).logits[0]
    return max(
        float((logits[r["position"], r["ids"]] - torch.tensor(r["values"])).abs().max())
        for r in rows
    )


def tiny_model(case: Case) -> Json:
    config = case.config({})
    with tempfile.TemporaryDirectory() as temporary:
        source, folder = Path(temporary), Path(temporary, "model")
        (source / "config.json").write_text(json.dumps(config))
        command = ["go", "run", "../../cmd/random-model", "-plain", case.dtype]
        subprocess.run([*command, source, folder], cwd=HERE, check=True)
        model = load(folder)
        tokens = clear_tokens(model)
        rows = record(model, tokens, POSITIONS)
        for mistake in case.mistakes:
            (folder / "config.json").write_text(json.dumps(case.config(mistake)))
            moved = distance(load(folder), tokens, rows)
            print(f"{case.name}: {mistake} moves a logit by {moved:.2f}")
            assert moved > VISIBLE
    about = {"name": case.name, "dtype": case.dtype, "config": config}
    return about | {"tokens": tokens, "logits": rows}


def real_model(folder: Path) -> Json:
    # AutoTokenizer would replace this model's pre-tokenizer with GPT-2's.
    tokens = transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode(TEXT)
    rows = record(load(folder), tokens, [*POSITIONS, len(tokens) - 1])
    return {"name": "SmolLM2-135M-Instruct", "tokens": tokens, "logits": rows}


def main() -> None:
    with torch.no_grad():
        models = [*map(tiny_model, CASES), real_model(Path(sys.argv[1]))]
    lines = ",\n".join(json.dumps(m, separators=(",", ":")) for m in models)
    text = f'{{"transformers":"{transformers.__version__}","models":[\n{lines}\n]}}\n'
    (HERE / "reference.json").write_text(text)


if __name__ == "__main__":
    main()
