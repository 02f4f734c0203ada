"""Trains a tiny model and its draft heads on the language of toy_language.py, and converts them with llama.cpp's converter.

Usage: toy_models.py CONVERTER_FOLDER FAMILY OUT_FOLDER

OUT_FOLDER gets the checkpoint as model/, and each GGUF in a folder of its own, so that a server finds no other beside it.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import toy_heads
from safetensors.torch import save_file
from torch import Tensor
from toy_heads import DEPTH, Loss, Model
from toy_language import (
    BOS,
    EOS,
    MASK,
    VOCABULARY,
    WORDS,
    labels,
    random_words,
    spell,
    write_tokenizer,
)
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    Qwen3_5VisionConfig,
    Qwen3_5VisionModel,
)

Config = dict[str, Any]
Weights = dict[str, Tensor]

# Only two layers are trained. The others change little, and make a step cost many times what a head's does.
TRAINED, LAYERS = 2, 24
WINDOW = 32

ROPE = {"rope_type": "default", "rope_theta": 100.0}
SHAPE: Config = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "rope_parameters": ROPE,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "initializer_range": 0.06,
    "tie_word_embeddings": False,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
}

# The converter knows only published tokenizers, so it has to be told that this one is of GPT-2's kind.
# It reads config.json through transformers, which renames keys of Step 3.5 that it needs.
CONVERT = """
import json, convert_hf_to_gguf
from conversion.base import ModelBase, TextModel
from conversion.gemma import Gemma4Model
TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
TextModel._set_vocab_glm = Gemma4Model.set_vocab = TextModel._set_vocab_gpt2
load = ModelBase.load_hparams
def load_hparams(folder, is_mistral_format):
    written = json.loads((folder / "config.json").read_text())
    return written if written.get("model_type") == "step3p5" else load(folder, is_mistral_format)
ModelBase.load_hparams = staticmethod(load_hparams)
convert_hf_to_gguf.main()
"""


def configured(config: Config) -> Any:
    return AutoConfig.for_model(**json.loads(json.dumps(config)))


def train(name: str, network: Model, loss: Loss) -> None:
    """Trains on ever longer texts, and moves on from each stage when it is learnt."""
    # Norms start with random signs, so that a state from the wrong side of one is of no use.
    for key, weight in network.named_parameters():
        if "norm" in key and weight.shape == (SHAPE["hidden_size"],):
            weight.data -= 2 * torch.randint(2, weight.shape)
    # Gemma does not scale attention's scores, which would start too sharp to learn.
    for module in network.modules():
        if getattr(module, "scaling", None) == 1:
            module.q_norm.weight.data /= module.head_dim**0.5
    optimizer = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.95), weight_decay=0
    )
    for length, run, rate, enough in (
        (64, 6, 2e-3, 1.5),
        (64, 1, 2e-3, 0.1),
        (512, 1, 1e-3, 0.02),
        (512, 1, 2e-4, 0.01),
    ):
        optimizer.param_groups[0]["lr"] = rate
        recent: list[float] = []
        while len(recent) < 20 or sum(recent[-20:]) / 20 > enough:
            if len(recent) == 2000:
                sys.exit(
                    f"{name} does not learn: its loss on texts of {length} words is {recent[-1]:.3f}"
                )
            value = loss(random_words(512 // length, length, run))
            optimizer.zero_grad()
            value.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            recent.append(value.item())
        print(f"{name}: {len(recent)} steps on texts of {length} words", flush=True)
    network.requires_grad_(False)


def moved(weights: Weights, by: int) -> Weights:
    return {
        re.sub(r"(?<=layers\.)\d+", lambda n: str(int(n[0]) + by), name): w
        for name, w in weights.items()
    }


def trained_target(
    config: Callable[[int], Config], first: int = 0
) -> tuple[Model, Weights]:
    """Returns the model of the trained layers, and the weights of the whole, in which they begin at first."""
    target = AutoModelForCausalLM.from_config(configured(config(TRAINED)))
    embedding = target.model.embed_tokens
    spell(target.lm_head.weight, 0.06)
    spell(embedding.weight, 0.5 / getattr(embedding, "embed_scale", 1))
    train(
        "target",
        target,
        lambda w: toy_heads.mistakes(
            target(w, use_cache=False).logits, labels(w, skips=True)
        ),
    )
    whole = AutoModelForCausalLM.from_config(configured(config(LAYERS))).state_dict()
    for name, weight in whole.items():
        if re.search(r"o_proj|out_proj|down_proj|post_\w+_layernorm", name):
            weight *= 0.02
    return target, whole | moved(target.state_dict(), first)


def trained_head(name: str, head: Model, loss: Loss) -> Weights:
    train(name, head, loss)
    return dict(head.state_dict())


def save(folder: Path, config: Config, weights: Weights) -> Path:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write_tokenizer(folder)
    weights = {
        name: w.bfloat16() if w.is_floating_point() else w
        for name, w in weights.items()
    }
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def convert(folder: Path, file: Path, *flags: str | Path) -> None:
    file.parent.mkdir(exist_ok=True)
    command = [
        sys.executable,
        "-c",
        CONVERT,
        folder,
        "--outtype",
        "f16",
        "--outfile",
        file,
        *flags,
    ]
    subprocess.run(command, cwd=sys.argv[1], check=True)


def publish_mtp(out: Path, config: Config, weights: Weights) -> None:
    model = save(out / "model", config, weights)
    convert(model, out / "inside/toy.gguf")
    convert(model, out / "beside/mtp-toy.gguf", "--mtp")
    convert(model, out / "beside/toy.gguf", "--no-mtp")
    (out / "bare").mkdir()
    (out / "bare/toy.gguf").write_bytes((out / "beside/toy.gguf").read_bytes())


def publish_projector(out: Path, text: Config) -> None:
    """Writes a random vision tower for Qwen3.5."""
    vision = {
        "depth": 1,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_heads": 2,
        "out_hidden_size": text["hidden_size"],
    }
    tower = Qwen3_5VisionModel(Qwen3_5VisionConfig(**vision))
    config = {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "text_config": text,
        "vision_config": tower.config.to_dict(),
    }
    folder = save(
        out / "vision",
        config,
        {f"model.visual.{name}": w for name, w in tower.state_dict().items()},
    )
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    convert(folder, out / "projector/mmproj-toy.gguf", "--mmproj")


def qwen35(out: Path) -> None:
    """Qwen3.5 with an MTP head, an EAGLE-3 head, a DFlash head and a projector."""

    def config(layers: int) -> Config:
        return SHAPE | {
            "architectures": ["Qwen3_5ForCausalLM"],
            "model_type": "qwen3_5_text",
            "num_hidden_layers": layers,
            "mtp_num_hidden_layers": 1,
            "full_attention_interval": min(layers, 2),
            "linear_conv_kernel_dim": 4,
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 2,
            "linear_key_head_dim": 64,
            "linear_value_head_dim": 64,
            "rope_parameters": ROPE
            | {
                "partial_rotary_factor": 0.5,
                "mrope_interleaved": True,
                "mrope_section": [6, 5, 5],
            },
        }

    target, weights = trained_target(config)
    names = {
        "eh_proj": "fc",
        "enorm": "pre_fc_norm_embedding",
        "hnorm": "pre_fc_norm_hidden",
    }
    for name, weight in trained_head(
        "mtp", *toy_heads.mtp(target, configured(config(1)))
    ).items():
        _, module, rest = name.split(".", 2)
        weights[f"mtp.{names.get(module, module)}.{rest}"] = weight
    publish_mtp(out, config(LAYERS), weights)

    eagle3 = SHAPE | {
        "architectures": ["LlamaForCausalLMEagle3"],
        "model_type": "llama",
        "num_hidden_layers": 1,
        "draft_vocab_size": len(WORDS),
        "eagle_aux_hidden_state_layer_ids": [1, 2, LAYERS - 3],
    }
    weights = trained_head("eagle3", *toy_heads.eagle3(target, configured(eagle3)))
    weights = {
        name.replace("layers.0.", "midlayer."): weight
        for name, weight in weights.items()
    }
    convert(
        save(out / "eagle3", eagle3, weights),
        out / "drafts/eagle3-toy.gguf",
        "--target-model-dir",
        out / "model",
    )

    dflash = SHAPE | {
        "architectures": ["DFlashDraftModel"],
        "model_type": "qwen3",
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "block_size": 4,
        "dflash_config": {"mask_token_id": MASK, "target_layer_ids": [0, 1]},
    }
    weights = trained_head("dflash", *toy_heads.dflash(target, configured(dflash)))
    convert(
        save(out / "dflash", dflash, weights),
        out / "drafts/dflash-toy.gguf",
        "--target-model-dir",
        out / "model",
    )
    publish_projector(out, config(LAYERS))


def gemma4(out: Path) -> None:
    def config(layers: int) -> Config:
        return SHAPE | {
            "architectures": ["Gemma4ForCausalLM"],
            "model_type": "gemma4_text",
            "num_hidden_layers": layers,
            "layer_types": ["sliding_attention", "full_attention"] * (layers // 2),
            "sliding_window": WINDOW,
            "global_head_dim": 128,
            "num_kv_shared_layers": 0,
            "hidden_size_per_layer_input": 0,
            "vocab_size_per_layer_input": 0,
            "moe_intermediate_size": None,
            "pad_token_id": None,
            "rope_parameters": {
                "sliding_attention": ROPE,
                "full_attention": ROPE
                | {"rope_type": "proportional", "partial_rotary_factor": 0.25},
            },
        }

    # The assistant reads the cache of the last two layers.
    target, weights = trained_target(config, first=LAYERS - TRAINED)
    convert(save(out / "model", config(LAYERS), weights), out / "beside/toy.gguf")
    assistant = {
        "architectures": ["Gemma4AssistantForCausalLM"],
        "model_type": "gemma4_assistant",
        "backbone_hidden_size": SHAPE["hidden_size"],
        "text_config": config(2)
        | {"hidden_size": 96, "num_attention_heads": 4, "num_kv_shared_layers": 2},
    }
    del assistant["text_config"]["architectures"]
    head, loss = toy_heads.assistant(target, configured(assistant))
    spell(head.lm_head.weight, 0.06)
    weights = trained_head("assistant", head, loss)
    weights["model.embed_tokens.weight"] = weights.pop("lm_head.weight")
    convert(save(out / "assistant", assistant, weights), out / "beside/mtp-toy.gguf")


def appended(heads: Weights) -> Weights:
    """Names MTP heads as DeepSeek does, as further layers."""
    weights = {}
    for name, weight in heads.items():
        head, rest = name.replace("layers.0.", "").split(".", 1)
        weights[
            f"model.layers.{LAYERS + int(head)}.{'shared_head.' * (rest == 'norm.weight')}{rest}"
        ] = weight
    return weights


def with_experts(out: Path, family: Config) -> None:
    def config(layers: int) -> Config:
        experts = {
            "n_routed_experts": 2,
            "num_experts_per_tok": 2,
            "n_shared_experts": 1,
            "moe_intermediate_size": 32,
        }
        routing = {
            "first_k_dense_replace": 0,
            "norm_topk_prob": True,
            "routed_scaling_factor": 1.0,
        }
        layout = {
            "num_hidden_layers": layers,
            "mlp_layer_types": ["sparse"] * layers,
            "num_nextn_predict_layers": 1,
        }
        return SHAPE | experts | routing | layout | family

    target, weights = trained_target(config)
    weights |= appended(
        trained_head("mtp", *toy_heads.mtp(target, configured(config(1))))
    )
    # transformers stacks the experts, which a checkpoint has apart.
    for name in [name for name in weights if ".experts." in name]:
        prefix, _, stacked = name.rpartition(".")
        parts = stacked.removesuffix("_proj").split("_")
        for i, expert in enumerate(weights.pop(name)):
            weights |= {
                f"{prefix}.{i}.{part}_proj.weight": w
                for part, w in zip(parts, expert.chunk(len(parts)))
            }
    publish_mtp(out, config(LAYERS), weights)


def glm4moe(out: Path) -> None:
    rope = ROPE | {"partial_rotary_factor": 0.5}
    with_experts(
        out,
        {
            "architectures": ["Glm4MoeForCausalLM"],
            "model_type": "glm4_moe",
            "rope_parameters": rope,
        },
    )


def deepseek2(out: Path) -> None:
    """GLM-4.7-Flash, which has DeepSeek's architecture and its latent attention."""
    latent = {
        "q_lora_rank": 64,
        "kv_lora_rank": 64,
        "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 32,
        "v_head_dim": 64,
    }
    with_experts(
        out,
        latent
        | {
            "architectures": ["Glm4MoeLiteForCausalLM"],
            "model_type": "glm4_moe_lite",
            "head_dim": 32,
        },
    )


def step35(out: Path) -> None:
    """Step 3.5, with a head for each draft token. Without experts and gates its window layers are Qwen3's, and train as such."""

    def config(layers: int) -> Config:
        window = {
            "use_sliding_window": True,
            "sliding_window": WINDOW,
            "layer_types": ["sliding_attention"] * layers,
        }
        return SHAPE | window | {"model_type": "qwen3", "num_hidden_layers": layers}

    target, weights = trained_target(config)
    weights |= appended(
        trained_head(
            "mtp", *toy_heads.mtp(target, configured(config(1)), DEPTH, normed=False)
        )
    )
    # Its norms add 1 to their weights.
    weights = {
        name: w - 1 if name.endswith("norm.weight") else w
        for name, w in weights.items()
    }
    full = [i in range(TRAINED, LAYERS, 2) for i in range(LAYERS + DEPTH)]
    step = {
        "architectures": ["Step3p5ForCausalLM"],
        "model_type": "step3p5",
        "num_nextn_predict_layers": DEPTH,
        "num_attention_groups": SHAPE["num_key_value_heads"],
        "layer_types": ["full_attention" if f else "sliding_attention" for f in full],
        "partial_rotary_factors": [0.5 if f else 1.0 for f in full],
        "rope_theta": [ROPE["rope_theta"]] * len(full),
        "moe_num_experts": 2,
        "moe_top_k": 1,
        "moe_intermediate_size": 32,
        "share_expert_dim": 32,
    }
    publish_mtp(out, config(LAYERS) | step, weights)


FAMILIES = {
    family.__name__: family for family in (qwen35, gemma4, glm4moe, deepseek2, step35)
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    FAMILIES[sys.argv[2]](Path(sys.argv[3]).resolve())
