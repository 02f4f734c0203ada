"""Writes a model of Qwen3.5-0.8B's shape, with an MTP head. All its weights are random, so the head is never right.

Usage: qwen35_random.py SMOLLM2_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import qwen35_shape
import torch
from safetensors.torch import save_file
from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig

HIDDEN = 1024
CONFIG = qwen35_shape.CONFIG | {
    "hidden_size": HIDDEN,
    "intermediate_size": 3584,
    "mtp_num_hidden_layers": 1,
}


def shapes() -> dict[str, tuple[int, ...]]:
    with torch.device("meta"):
        model = Qwen3_5ForCausalLM(Qwen3_5TextConfig.from_dict(CONFIG))
    target = {name: tuple(weight.shape) for name, weight in model.named_parameters()}
    attending = "model.layers.3."
    head = {
        name.replace(attending, "mtp.layers.0."): target[name]
        for name in target
        if name.startswith(attending)
    }
    norms = {
        f"mtp.{name}.weight": (HIDDEN,)
        for name in ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding")
    }
    return target | head | norms | {"mtp.fc.weight": (HIDDEN, 2 * HIDDEN)}


def weight(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    if len(shape) == 1:
        # The other norms add 1 to their weights.
        return torch.full(shape, float(name.endswith("linear_attn.norm.weight")))
    # The reply must not settle on one token, or n-grams would draft it. So the embedding, which is also the output's
    # matrix, is small beside what the layers add, and so is attention's output, which is much the same at every position.
    scale = 0.02 if "embed_tokens" in name else shape[-1] ** -0.5
    return torch.randn(shape) * (scale / 4 if "o_proj" in name else scale)


def main(source: Path, out: Path) -> None:
    torch.manual_seed(0)
    qwen35_shape.write(source, out, CONFIG)
    weights = {name: weight(name, shape).bfloat16() for name, shape in shapes().items()}
    save_file(weights, out / "model.safetensors", metadata={"format": "pt"})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
