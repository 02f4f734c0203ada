"""Trains a tiny model and its draft heads on the language of toy_language.py, and converts them with llama.cpp's converter.

Usage: toy_models.py CONVERTER_FOLDER FAMILY OUT_FOLDER

OUT_FOLDER gets the checkpoint as model/, and each GGUF in a folder of its own, so that a server finds no other beside it.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

import toy_heads
from toy_heads import Loss, Model
from toy_language import BOS, EOS, MASK, VOCABULARY, WORDS, labels, random_words, spell, write_tokenizer

Config = dict[str, Any]
Weights = dict[str, Tensor]

# Only the first layers are trained. The others change little, and make a step cost many times what a head's does.
TRAINED, LAYERS = 2, 24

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

# The converter knows a tokenizer only by a hash of the ids that it gives, so it has to be told what kind this one is.
CONVERT = """
import conversion.base, convert_hf_to_gguf
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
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
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.95), weight_decay=0)
    for length, run, rate, enough in ((64, 6, 2e-3, 1.5), (64, 1, 2e-3, 0.1), (512, 1, 1e-3, 0.02), (512, 1, 2e-4, 0.01)):
        optimizer.param_groups[0]["lr"] = rate
        recent: list[float] = []
        while len(recent) < 20 or sum(recent[-20:]) / 20 > enough:
            if len(recent) == 2000:
                sys.exit(f"{name} does not learn: its loss on texts of {length} words is {recent[-1]:.3f}")
            value = loss(random_words(512 // length, length, run))
            optimizer.zero_grad()
            value.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            recent.append(value.item())
        print(f"{name}: {len(recent)} steps on texts of {length} words", flush=True)
    network.requires_grad_(False)


def trained_target(config: Callable[[int], Config]) -> tuple[Model, Weights]:
    """Returns the model of the trained layers, and the weights of the whole."""
    target = AutoModelForCausalLM.from_config(configured(config(TRAINED)))
    spell(target.lm_head.weight, 0.06)
    spell(target.model.embed_tokens.weight, 0.5)
    train("target", target, lambda w: toy_heads.mistakes(target(w, use_cache=False).logits, labels(w, skips=True)))
    whole = AutoModelForCausalLM.from_config(configured(config(LAYERS))).state_dict()
    for name, weight in whole.items():
        if any(part in name for part in ("o_proj", "out_proj", "down_proj")):
            weight *= 0.02
    return target, whole | target.state_dict()


def trained_head(name: str, head: Model, loss: Loss) -> Weights:
    train(name, head, loss)
    return dict(head.state_dict())


def save(folder: Path, config: Config, weights: Weights) -> Path:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write_tokenizer(folder)
    weights = {name: w.bfloat16() if w.is_floating_point() else w for name, w in weights.items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def convert(folder: Path, file: Path, *flags: str | Path) -> None:
    file.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-c", CONVERT, folder, "--outtype", "f16", "--outfile", file, *flags]
    subprocess.run(command, cwd=sys.argv[1], check=True)


def publish_mtp(out: Path, config: Config, weights: Weights) -> None:
    model = save(out / "model", config, weights)
    convert(model, out / "inside/toy.gguf")
    convert(model, out / "beside/mtp-toy.gguf", "--mtp")
    convert(model, out / "beside/toy.gguf", "--no-mtp")
    (out / "bare").mkdir()
    (out / "bare/toy.gguf").write_bytes((out / "beside/toy.gguf").read_bytes())


def qwen35(out: Path) -> None:
    """Qwen3.5 with an MTP head, an EAGLE-3 head and a DFlash head."""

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
            "rope_parameters": ROPE | {"partial_rotary_factor": 0.5, "mrope_interleaved": True, "mrope_section": [6, 5, 5]},
        }

    target, weights = trained_target(config)
    names = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
    for name, weight in trained_head("mtp", *toy_heads.mtp(target, configured(config(1)))).items():
        module, _, rest = name.partition(".")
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
    weights = {name.replace("layers.0.", "midlayer."): weight for name, weight in weights.items()}
    convert(save(out / "eagle3", eagle3, weights), out / "drafts/eagle3-toy.gguf", "--target-model-dir", out / "model")

    dflash = SHAPE | {
        "architectures": ["DFlashDraftModel"],
        "model_type": "qwen3",
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "block_size": 4,
        "dflash_config": {"mask_token_id": MASK, "target_layer_ids": [0, 1]},
    }
    weights = trained_head("dflash", *toy_heads.dflash(target, configured(dflash)))
    convert(save(out / "dflash", dflash, weights), out / "drafts/dflash-toy.gguf", "--target-model-dir", out / "model")


FAMILIES = {"qwen35": qwen35}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    FAMILIES[sys.argv[2]](Path(sys.argv[3]).resolve())
