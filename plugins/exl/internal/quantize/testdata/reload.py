"""Load checkpoints with exllamav3's own loader, and write them back as its converter would.

Usage: python reload.py FOLDER..., which writes FOLDER-again for each. It runs on the CPU, with a mock in place of
exllamav3's CUDA extension, so nothing is computed with the weights.
"""

import json
import sys
from copy import deepcopy
from pathlib import Path
from typing import Any
from unittest import mock

import safetensors.torch
import transformers

Json = dict[str, Any]

# exllamav3 reads a picture's settings even for text. These keys satisfy every family.
PICTURES: Json = {
    "do_convert_rgb": True,
    "do_rescale": True,
    "do_normalize": True,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
    "resample": 3,
    "rescale_factor": 1 / 255,
    "max_soft_tokens": 70,
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "pooling_kernel_size": 3,
    "size": {"shortest_edge": 64, "longest_edge": 64},
}
PROCESSORS = {
    "gemma3": "Gemma3ImageProcessor",
    "mistral3": "PixtralImageProcessor",
}


def complete(folder: Path, copy: Path) -> None:
    """Copies a tiny model with the settings that it leaves out and a published one has."""
    copy.mkdir()
    for file in folder.glob("*.safetensors"):
        (copy / file.name).symlink_to(file)
    given = json.loads((folder / "config.json").read_text())
    if "vision_config" in given:
        given["vision_config"] = given["vision_config"] or {}
    given["quantization_config"] = {"quant_method": "exl3"}
    defaults = transformers.AutoConfig.for_model(**deepcopy(given)).to_dict()
    config = {"vision_soft_tokens_per_image": 70} | given | defaults
    text = config.get("text_config", config)
    text["tie_word_embeddings"] = config["tie_word_embeddings"]
    if "vision_config" in config:
        config["vision_config"] |= {
            "deepstack_visual_indexes": [],
            "model_patch_size": 48,
        }
    # exllamav3 knows only the older keys for the heads of Gemma 4's full attention.
    for heads in (text.pop("per_layer_config", None) or {}).values():
        text["global_head_dim"] = heads["head_dim"]
        if "num_key_value_heads" in heads:
            text["num_global_key_value_heads"] = heads["num_key_value_heads"]
    (copy / "config.json").write_text(json.dumps(config))
    kind = PROCESSORS.get(config["model_type"], "Qwen2VLImageProcessorFast")
    pictures = PICTURES | {"image_processor_type": kind}
    (copy / "preprocessor_config.json").write_text(json.dumps(pictures))
    (copy / "processor_config.json").write_text(
        json.dumps({"image_processor": pictures})
    )


def check_matrix(linear: Any, quantized: bool) -> None:
    """exllamav3 takes a quantized matrix's sizes on trust."""
    wanted = "exl3" if quantized and linear.qmap else "fp16"
    assert linear.quant_type == wanted, f"{linear.key} is not {wanted}"
    inner, inputs, outputs = linear.inner, linear.in_features, linear.out_features
    if wanted == "exl3":
        assert inner.trellis.shape[:2] == (inputs // 16, outputs // 16), linear.key
        assert (len(inner.suh), len(inner.svh)) == (inputs, outputs), linear.key
    assert inner.bias is None or len(inner.bias) == outputs, linear.key


def reload(folder: Path) -> None:
    import exllamav3
    from exllamav3.conversion.quant_config import create_quantization_config_json

    copy, again = Path(f"{folder}-complete"), Path(f"{folder}-again")
    complete(folder, copy)
    config = exllamav3.Config.from_directory(str(copy), load_method="python")
    listing = folder / "quantization_config.json"
    tensors: dict[str, Any] = {}
    for block in exllamav3.Model.from_config(config).modules:
        block.load("cpu")
        for module in block:
            tensors |= module.get_tensors()
            if isinstance(module, exllamav3.modules.Linear):
                check_matrix(module, listing.exists())
    if listing.exists():
        odd = tensors.keys() ^ config.stc.tensor_file_map.keys()
        assert not odd, f"read or stored, but not both: {sorted(odd)}"
        create_quantization_config_json(str(copy))
        ours, theirs = (
            json.loads((each / listing.name).read_text())["tensor_storage"]
            for each in (folder, copy)
        )
        for name, module in theirs.items():
            if "quant_format" in module:
                # It reads this one through the extension, but the loader has checked it.
                module["mul1_multiplier"] = mock.ANY
                assert ours[name] == module, name

    again.mkdir()
    tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    safetensors.torch.save_file(tensors, again / "model.safetensors")
    given = json.loads((folder / "config.json").read_text())
    given["quantization_config"] = {"quant_method": "exl3"}
    (again / "config.json").write_text(json.dumps(given))


def main() -> None:
    sys.modules["exllamav3.ext"] = mock.MagicMock()
    for folder in sys.argv[1:]:
        print(folder, flush=True)
        reload(Path(folder))


if __name__ == "__main__":
    main()
