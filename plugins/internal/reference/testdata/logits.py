"""Record the logits that Hugging Face transformers computes, for reference.go.

Usage: python logits.py FOLDER, where FOLDER holds SmolLM2-135M-Instruct.
Needs torch, transformers, accelerate and Go, which writes the tiny models' weights.
Rewrites reference.json beside it.

python logits.py --published rewrites published.json instead. It downloads 10 GB,
and needs 18 GB of memory.
"""

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

Json = dict[str, Any]
HERE = Path(__file__).parent
RANDOM_MODEL = "../../../exl/internal/cmd/random-model"

TEXT = (
    "The lighthouse keeper climbed the 117 steps every evening, just before sunset. "
    "He cleaned the lens, trimmed the wick, and wrote the weather in a large green "
    "book. Ships from Lisbon, Oslo and New York passed in the dark, and none of "
    "their captains knew his name. One night in November 1893, a storm broke the "
    "glass, and the lighthouse keeper held a lantern in the wind until morning. "
    "Afterwards he wrote only three words in the large green"
)

PUBLISHED = {
    "ibm-granite/granite-4.0-350m": "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    "ibm-granite/granite-3.1-1b-a400m-instruct": (
        "0da7a48b0276d500ce5922fd2b33944091fc6c09"
    ),
    "HuggingFaceTB/SmolLM3-3B": "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
}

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

QWEN35: Json = {
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
GEMMA4: Json = {
    "sliding_window": 20,
    "global_head_dim": 64,
    "hidden_size_per_layer_input": 0,
    "layer_types": [SLIDING, SLIDING, FULL],
}
GPT_OSS: Json = {
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "sliding_window": 20,
    "swiglu_limit": 1.5,
}
GLM: Json = {
    "moe_intermediate_size": 50,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
}
MINISTRAL: Json = {
    "rope_type": "yarn",
    "rope_theta": 1000.0,
    "factor": 16.0,
    "original_max_position_embeddings": 16,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}
LONGROPE: Json = {
    "type": "longrope",
    "short_factor": [1 + i / 16 for i in range(12)],
    "long_factor": [1 + i / 2 for i in range(12)],
}
GRANITE: Json = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 6.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 1.5,
}
GRANITE_MOE: Json = {"num_local_experts": 6, "num_experts_per_tok": 2}
GRANITE4: Json = {"layer_types": ["attention"] * 3, "shared_intermediate_size": 90}

CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "ministral3": "Ministral3ForCausalLM",
    "mistral3": "Mistral3ForConditionalGeneration",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
    "qwen3_5": "Qwen3_5ForConditionalGeneration",
    "qwen3_5_moe": "Qwen3_5MoeForConditionalGeneration",
    "gemma3_text": "Gemma3ForCausalLM",
    "gemma3": "Gemma3ForConditionalGeneration",
    "gemma4_text": "Gemma4ForCausalLM",
    "gemma4": "Gemma4ForConditionalGeneration",
    "gemma4_unified": "Gemma4UnifiedForConditionalGeneration",
    "gpt_oss": "GptOssForCausalLM",
    "glm4_moe": "Glm4MoeForCausalLM",
    "phi3": "Phi3ForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "granite": "GraniteForCausalLM",
    "granitemoe": "GraniteMoeForCausalLM",
    "granitemoehybrid": "GraniteMoeHybridForCausalLM",
}
TOWER: Json = {"hidden_size": 8, "intermediate_size": 8}
QWEN_TOWER: Json = TOWER | {"depth": 1, "num_heads": 1, "out_hidden_size": 72}
LAYERED_TOWER: Json = TOWER | {"num_hidden_layers": 1, "num_attention_heads": 1}
# The multimodal families, each with a vision_config.
VISION: dict[str, Json | None] = {
    "gemma3": LAYERED_TOWER | {"model_type": "siglip_vision_model"},
    "gemma4": None,
    "gemma4_unified": None,
    "mistral3": LAYERED_TOWER | {"model_type": "pixtral"},
    "qwen3_5": QWEN_TOWER,
    "qwen3_5_moe": QWEN_TOWER,
}
TOWER_WEIGHTS = ["vision_tower", "multi_modal_projector", "visual."]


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
        if self.family in VISION:
            keys = {"text_config": keys, "vision_config": VISION[self.family]}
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
        "llama-longrope",
        "llama",
        "BF16",
        {
            "head_dim": 24,
            "rope_scaling": LONGROPE | {"original_max_position_embeddings": 64},
        },
        [{"rope_scaling": None}],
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
    Case("qwen2-no-window", "qwen2", "BF16", {"head_dim": None}),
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
    Case("qwen3-moe-every-layer", "qwen3_moe", "BF16", MOE | {"norm_topk_prob": True}),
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
    Case(
        "qwen35",
        "qwen3_5_text",
        "BF16",
        QWEN35 | {"linear_value_head_dim": 24, "tie_word_embeddings": True},
        [{"partial_rotary_factor": 0.5}],
    ),
    Case(
        "qwen35-multimodal",
        "qwen3_5",
        "BF16",
        QWEN35
        | {
            "layer_types": ["linear_attention", FULL] * 2,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 300.0,
                "partial_rotary_factor": 0.5,
                "mrope_section": [3, 3, 2],
                "mrope_interleaved": True,
            },
        },
    ),
    Case(
        "qwen35-moe",
        "qwen3_5_moe",
        "BF16",
        QWEN35
        | MOE
        | {"shared_expert_intermediate_size": 60, "intermediate_size": None}
        | {"num_hidden_layers": 3, "full_attention_interval": 2},
        [{"num_experts_per_tok": 3}],
    ),
    Case(
        "gemma4",
        "gemma4",
        "BF16",
        GEMMA4
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
        | {"global_head_dim": 512, "final_logit_softcapping": 5.0},
        [{"final_logit_softcapping": None}, {"sliding_window": 21}],
    ),
    Case(
        "gemma4-moe",
        "gemma4_text",
        "BF16",
        GEMMA4
        | {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2}
        | {"moe_intermediate_size": 50, "global_head_dim": None}
        | {"per_layer_config": {"2": {"head_dim": 48, "num_key_value_heads": 3}}},
        [{"top_k_experts": 3}],
    ),
    Case(
        "gemma4-per-layer",
        "gemma4",
        "BF16",
        GEMMA4
        | {"hidden_size_per_layer_input": 24, "vocab_size_per_layer_input": 203}
        | {"num_hidden_layers": 5, "layer_types": [SLIDING, FULL] * 2 + [FULL]}
        | {"num_kv_shared_layers": 3, "use_double_wide_mlp": True},
    ),
    Case("gemma4-unified", "gemma4_unified", "F16", GEMMA4),
    Case(
        "gpt-oss",
        "gpt_oss",
        "BF16",
        GPT_OSS,
        [{"swiglu_limit": None}, {"sliding_window": 21}, {"swiglu_alpha": 1.0}],
    ),
    Case(
        "gpt-oss-usual-limit",
        "gpt_oss",
        "BF16",
        GPT_OSS
        | {"swiglu_limit": None, "rope_scaling": YARN}
        | {"layer_types": [FULL, SLIDING, SLIDING]},
    ),
    Case(
        "gpt-oss-mxfp4",
        "gpt_oss",
        "MXFP4",
        GPT_OSS
        | {"hidden_size": 96, "intermediate_size": 160, "rope_scaling": YARN}
        | {"swiglu_limit": None},
    ),
    Case(
        "glm4-moe",
        "glm4_moe",
        "BF16",
        GLM | {"attention_bias": True, "routed_scaling_factor": 2.5},
        [{"routed_scaling_factor": None}, {"partial_rotary_factor": 1.0}],
    ),
    Case(
        "glm4-moe-head-norms",
        "glm4_moe",
        "F16",
        GLM | {"use_qk_norm": True, "n_shared_experts": 2, "norm_topk_prob": False},
        [{"use_qk_norm": False}, {"norm_topk_prob": True}],
    ),
    Case("mistral3", "mistral3", "BF16", {"model_type": "mistral"}),
    Case(
        "ministral3",
        "mistral3",
        "BF16",
        {"model_type": "ministral3", "rope_parameters": MINISTRAL},
        [{"rope_parameters": MINISTRAL | {"llama_4_scaling_beta": 0.0}}],
    ),
    Case("ministral3-text", "ministral3", "BF16", {"sliding_window": 20}),
    Case(
        "phi3",
        "phi3",
        "BF16",
        {"head_dim": None, "sliding_window": 20, "pad_token_id": 0},
        [{"sliding_window": 21}],
    ),
    Case(
        "phi3-longrope",
        "phi3",
        "BF16",
        {"hidden_size": 192, "head_dim": None, "partial_rotary_factor": 0.75}
        | {"rope_scaling": LONGROPE, "original_max_position_embeddings": 64}
        | {"pad_token_id": 0},
        [{"rope_scaling": LONGROPE | {"long_factor": LONGROPE["short_factor"]}}],
    ),
    Case(
        "smollm3",
        "smollm3",
        "BF16",
        {"num_hidden_layers": 4, "pad_token_id": 0},
        [{"no_rope_layer_interval": 5}],
    ),
    Case(
        "smollm3-window",
        "smollm3",
        "BF16",
        WINDOW | {"no_rope_layers": [1, 0, 1], "pad_token_id": 0},
        [{"use_sliding_window": False}],
    ),
    Case("granite", "granite", "BF16", GRANITE, [{key: None} for key in GRANITE]),
    Case("granite-moe", "granitemoe", "BF16", GRANITE | GRANITE_MOE),
    Case(
        "granite4",
        "granitemoehybrid",
        "BF16",
        GRANITE
        | GRANITE4
        | {"num_local_experts": 0, "position_embedding_type": "rope"}
        | {"mamba_n_heads": 8},
        [{"position_embedding_type": "nope"}],
    ),
    Case(
        "granite4-moe",
        "granitemoehybrid",
        "BF16",
        GRANITE | GRANITE4 | GRANITE_MOE | {"mamba_n_heads": 8},
    ),
]


def load(folder: Path) -> Any:
    config = json.loads((folder / "config.json").read_text())
    factory = getattr(transformers, config["architectures"][0])
    options = {}
    if "quantization_config" in config:
        options["quantization_config"] = transformers.Mxfp4Config(dequantize=True)
    model, report = factory.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
        **options,
    )
    missing = [
        key
        for key in report["missing_keys"]
        if not any(name in key for name in TOWER_WEIGHTS)
    ]
    assert not missing, missing
    return model.float().eval()


def watch_routers(model: Any, tokens: slice = slice(None)) -> list[float]:
    """Return a list that gains how close each router's choice was, for those tokens."""
    margins: list[float] = []

    def measure(router: Any, _: Any, outputs: Any) -> None:
        ranks, _, chosen = outputs
        if hasattr(router, "e_score_correction_bias"):  # a sigmoid's slope is 1/4
            ranks = 4 * (ranks.sigmoid() + router.e_score_correction_bias)
        elif hasattr(router, "per_expert_scale"):  # Gemma's gives probabilities
            ranks = ranks.log()
        best = ranks[tokens].topk(chosen.shape[-1] + 1).values
        margins.append(float((best[:, -2] - best[:, -1]).min()))

    for module in model.modules():
        if type(module).__name__.endswith("Router"):
            module.register_forward_hook(measure)
    return margins


def clear_tokens(model: Any) -> list[int]:
    """Draw tokens until no router has a near tie."""
    margins = watch_routers(model)
    for seed in range(10000):
        tokens = random.Random(seed).choices(range(TINY["vocab_size"]), k=LENGTH)
        margins.clear()
        model(torch.tensor([tokens]))
        if all(margin > ROUTER_MARGIN for margin in margins):
            return tokens
    raise RuntimeError("the routers always have a near tie")


def sample(row: Any) -> Json:
    """Take the eight best logits, and more across the vocabulary."""
    best = row.topk(8).indices.tolist()
    spread = range(len(row) - 1, 0, -len(row) // 12)
    ids = best + [i for i in spread if i not in best]
    return {"ids": ids, "values": [round(row[i].item(), 4) for i in ids]}


def record(model: Any, tokens: list[int], positions: list[int]) -> list[Json]:
    logits = model(torch.tensor([tokens])).logits[0]
    return [{"position": p} | sample(logits[p]) for p in positions]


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
        command = ["go", "run", RANDOM_MODEL, "-plain", case.dtype]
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


def real_model(name: str, folder: Path) -> Json:
    # AutoTokenizer would replace SmolLM2's pre-tokenizer with GPT-2's.
    tokens = transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode(TEXT)
    rows = record(load(folder), tokens, [*POSITIONS, len(tokens) - 1])
    return {"name": name, "tokens": tokens, "logits": rows}


def published_model(repo: str, commit: str) -> Json:
    files = ["*.json", "*.safetensors"]
    folder = huggingface_hub.snapshot_download(
        repo, revision=commit, allow_patterns=files
    )
    return real_model(f"{repo}@{commit}", Path(folder))


def main() -> None:
    with torch.no_grad():
        if sys.argv[1] == "--published":
            write("published", [published_model(*m) for m in PUBLISHED.items()])
        else:
            real = real_model("SmolLM2-135M-Instruct", Path(sys.argv[1]))
            write("reference", [*map(tiny_model, CASES), real])


def write(name: str, models: list[Json]) -> None:
    lines = ",\n".join(json.dumps(m, separators=(",", ":")) for m in models)
    text = f'{{"transformers":"{transformers.__version__}","models":[\n{lines}\n]}}\n'
    (HERE / f"{name}.json").write_text(text)


if __name__ == "__main__":
    main()
